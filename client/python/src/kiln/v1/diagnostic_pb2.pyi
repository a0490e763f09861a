from google.protobuf.internal import containers as _containers
from google.protobuf.internal import enum_type_wrapper as _enum_type_wrapper
from google.protobuf import descriptor as _descriptor
from google.protobuf import message as _message
from typing import ClassVar as _ClassVar, Iterable as _Iterable, Mapping as _Mapping, Optional as _Optional, Union as _Union

DESCRIPTOR: _descriptor.FileDescriptor
SEVERITY_ERROR: Severity
SEVERITY_REMARK: Severity
SEVERITY_UNSPECIFIED: Severity
SEVERITY_WARNING: Severity

class Diagnostic(_message.Message):
    __slots__ = ["location", "message", "notes", "severity"]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    NOTES_FIELD_NUMBER: _ClassVar[int]
    SEVERITY_FIELD_NUMBER: _ClassVar[int]
    location: Location
    message: str
    notes: _containers.RepeatedCompositeFieldContainer[Note]
    severity: Severity
    def __init__(self, severity: _Optional[_Union[Severity, str]] = ..., message: _Optional[str] = ..., location: _Optional[_Union[Location, _Mapping[str, object]]] = ..., notes: _Optional[_Iterable[_Union[Note, _Mapping[str, object]]]] = ...) -> None: ...

class Location(_message.Message):
    __slots__ = ["column", "excerpt", "excerpt_offset", "file", "line", "submitted"]
    COLUMN_FIELD_NUMBER: _ClassVar[int]
    EXCERPT_FIELD_NUMBER: _ClassVar[int]
    EXCERPT_OFFSET_FIELD_NUMBER: _ClassVar[int]
    FILE_FIELD_NUMBER: _ClassVar[int]
    LINE_FIELD_NUMBER: _ClassVar[int]
    SUBMITTED_FIELD_NUMBER: _ClassVar[int]
    column: int
    excerpt: str
    excerpt_offset: int
    file: str
    line: int
    submitted: bool
    def __init__(self, file: _Optional[str] = ..., line: _Optional[int] = ..., column: _Optional[int] = ..., submitted: bool = ..., excerpt: _Optional[str] = ..., excerpt_offset: _Optional[int] = ...) -> None: ...

class Note(_message.Message):
    __slots__ = ["location", "message"]
    LOCATION_FIELD_NUMBER: _ClassVar[int]
    MESSAGE_FIELD_NUMBER: _ClassVar[int]
    location: Location
    message: str
    def __init__(self, message: _Optional[str] = ..., location: _Optional[_Union[Location, _Mapping[str, object]]] = ...) -> None: ...

class Severity(int, metaclass=_enum_type_wrapper.EnumTypeWrapper):
    __slots__ = ()
