from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Optional as _Optional

DESCRIPTOR: _descriptor.FileDescriptor

class VulkanEnvironment(_message.Message):
    __slots__ = ["float16", "float16_subnormals", "float64", "fused_fma", "int16", "int64", "int64_atomics", "int8", "max_grid_x", "max_grid_y", "max_grid_z", "max_loop_iterations", "max_push_constant_bytes", "max_shared_bytes", "max_storage_buffers", "max_threads_per_block", "preserves_specials", "preserves_subnormals", "storage16", "storage8", "subgroup_size"]
    FLOAT16_FIELD_NUMBER: _ClassVar[int]
    FLOAT16_SUBNORMALS_FIELD_NUMBER: _ClassVar[int]
    FLOAT64_FIELD_NUMBER: _ClassVar[int]
    FUSED_FMA_FIELD_NUMBER: _ClassVar[int]
    INT16_FIELD_NUMBER: _ClassVar[int]
    INT64_ATOMICS_FIELD_NUMBER: _ClassVar[int]
    INT64_FIELD_NUMBER: _ClassVar[int]
    INT8_FIELD_NUMBER: _ClassVar[int]
    MAX_GRID_X_FIELD_NUMBER: _ClassVar[int]
    MAX_GRID_Y_FIELD_NUMBER: _ClassVar[int]
    MAX_GRID_Z_FIELD_NUMBER: _ClassVar[int]
    MAX_LOOP_ITERATIONS_FIELD_NUMBER: _ClassVar[int]
    MAX_PUSH_CONSTANT_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_SHARED_BYTES_FIELD_NUMBER: _ClassVar[int]
    MAX_STORAGE_BUFFERS_FIELD_NUMBER: _ClassVar[int]
    MAX_THREADS_PER_BLOCK_FIELD_NUMBER: _ClassVar[int]
    PRESERVES_SPECIALS_FIELD_NUMBER: _ClassVar[int]
    PRESERVES_SUBNORMALS_FIELD_NUMBER: _ClassVar[int]
    STORAGE16_FIELD_NUMBER: _ClassVar[int]
    STORAGE8_FIELD_NUMBER: _ClassVar[int]
    SUBGROUP_SIZE_FIELD_NUMBER: _ClassVar[int]
    float16: bool
    float16_subnormals: bool
    float64: bool
    fused_fma: bool
    int16: bool
    int64: bool
    int64_atomics: bool
    int8: bool
    max_grid_x: int
    max_grid_y: int
    max_grid_z: int
    max_loop_iterations: int
    max_push_constant_bytes: int
    max_shared_bytes: int
    max_storage_buffers: int
    max_threads_per_block: int
    preserves_specials: bool
    preserves_subnormals: bool
    storage16: bool
    storage8: bool
    subgroup_size: int
    def __init__(self, subgroup_size: _Optional[int] = ..., int8: bool = ..., int16: bool = ..., int64: bool = ..., float64: bool = ..., storage8: bool = ..., storage16: bool = ..., int64_atomics: bool = ..., preserves_specials: bool = ..., preserves_subnormals: bool = ..., fused_fma: bool = ..., max_threads_per_block: _Optional[int] = ..., max_grid_x: _Optional[int] = ..., max_grid_y: _Optional[int] = ..., max_grid_z: _Optional[int] = ..., max_shared_bytes: _Optional[int] = ..., max_push_constant_bytes: _Optional[int] = ..., max_storage_buffers: _Optional[int] = ..., max_loop_iterations: _Optional[int] = ..., float16: bool = ..., float16_subnormals: bool = ...) -> None: ...
