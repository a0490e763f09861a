include "mlir/Pass/PassBase.td"

class LoweringPass<string name> : Pass<name, "mlir::ModuleOp"> {
  let options = [Option<"barePointers", "bare-pointers", "bool", "false", "Pass a kernel's memrefs as pointers">];
}

def LowerToNvvm : LoweringPass<"kiln-lower-to-nvvm"> {
  let summary = "Lower rewritten kernels to the llvm and nvvm dialects, with calls to libdevice";
  let description = [{
    ```mlir
    %y = math.tanh %x : f32
    // becomes
    %y = llvm.call @__nv_tanhf(%x) : (f32) -> f32
    ```
  }];
}

def LowerToRocdl : LoweringPass<"kiln-lower-to-rocdl"> {
  let summary = "Lower rewritten kernels to the llvm and rocdl dialects, with calls to ROCm's device libraries";
  let description = [{
    ```mlir
    %y = math.tanh %x : f32
    // becomes
    %y = llvm.call @__ocml_tanh_f32(%x) : (f32) -> f32
    ```
  }];
}

def AddLineTables : Pass<"kiln-add-line-tables", "mlir::ModuleOp"> {
  let summary = "Turn locations into LLVM's line tables";
  let description = [{
    An op's own location wins over its place in the submitted text, which is named `module.mlir`.

    ```mlir
    llvm.func @k() { ... } loc("<submitted>":2:3)
    // becomes
    llvm.func @k() { ... } loc(fused<#llvm.di_subprogram<name = "k">>["module.mlir":2:3])
    ```
  }];
}
