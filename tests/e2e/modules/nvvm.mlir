gpu.module @m {
  llvm.func @lowered(%out: !llvm.ptr<1>) attributes {nvvm.kernel} {
    %id = nvvm.read.ptx.sreg.tid.x : i32
    nvvm.wgmma.fence.aligned
    %elected = nvvm.elect.sync -> i1
    llvm.cond_br %elected, ^store, ^end
  ^store:
    llvm.store %id, %out : i32, !llvm.ptr<1>
    llvm.br ^end
  ^end:
    llvm.return
  }
}
