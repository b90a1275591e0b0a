"""Decodes and encodes Thrift's compact protocol without a schema, so that unknown fields are preserved.

https://github.com/apache/thrift/blob/master/doc/specs/thrift-compact-protocol.md
"""

from io import BytesIO
from typing import Any

# Maps a field id to its type and value. A list's value is its element type and its elements.
Struct = dict[int, tuple[int, Any]]

I64 = 6
_TRUE = 1
_FALSE = 2
_INTEGER_TYPES = (4, 5, I64)
_BINARY = 8
_LIST_TYPES = (9, 10)
_STRUCT = 12
# The sizes of a boolean in a list, a byte, a double and a UUID.
_FIXED_SIZES = {_TRUE: 1, _FALSE: 1, 3: 1, 7: 8, 13: 16}
_MAX_NIBBLE = 15


def read_struct(stream: BytesIO) -> Struct:
    """Decode the struct at the position of `stream`."""
    fields: Struct = {}
    field_id = 0
    for (header,) in iter(lambda: stream.read(1), b"\0"):
        id_delta, value_type = divmod(header, 16)
        field_id = field_id + id_delta if id_delta else _read_value(stream, I64)
        # The value of a boolean field is its type.
        value = None if value_type in (_TRUE, _FALSE) else _read_value(stream, value_type)
        fields[field_id] = (value_type, value)
    return fields


def encode_struct(fields: Struct) -> bytes:
    """Return the encoding of `fields`."""
    parts = []
    previous_id = 0
    for field_id, (value_type, value) in sorted(fields.items()):
        if 0 < field_id - previous_id <= _MAX_NIBBLE:
            parts.append(bytes([(field_id - previous_id) << 4 | value_type]))
        else:
            parts.append(bytes([value_type]) + _encode_value(I64, field_id))
        if value is not None:
            parts.append(_encode_value(value_type, value))
        previous_id = field_id
    return b"".join([*parts, b"\0"])


def _read_value(stream: BytesIO, value_type: int) -> Any:
    if value_type in _INTEGER_TYPES:
        zigzag = _read_varint(stream)
        return (zigzag >> 1) ^ -(zigzag & 1)
    if value_type == _BINARY:
        return stream.read(_read_varint(stream))
    if value_type == _STRUCT:
        return read_struct(stream)
    if value_type in _LIST_TYPES:
        size, element_type = divmod(stream.read(1)[0], 16)
        if size == _MAX_NIBBLE:
            size = _read_varint(stream)
        return element_type, [_read_value(stream, element_type) for _ in range(size)]
    return stream.read(_FIXED_SIZES[value_type])


def _encode_value(value_type: int, value: Any) -> bytes:
    if value_type in _INTEGER_TYPES:
        return _encode_varint((value << 1) ^ (value >> 63))
    if value_type == _BINARY:
        return _encode_varint(len(value)) + bytes(value)
    if value_type == _STRUCT:
        return encode_struct(value)
    if value_type in _LIST_TYPES:
        element_type, elements = value
        header = bytes([min(len(elements), _MAX_NIBBLE) << 4 | element_type])
        if len(elements) >= _MAX_NIBBLE:
            header += _encode_varint(len(elements))
        return header + b"".join(_encode_value(element_type, element) for element in elements)
    return bytes(value)


def _read_varint(stream: BytesIO) -> int:
    value = 0
    shift = 0
    while True:
        (byte,) = stream.read(1)
        value |= (byte & 0x7F) << shift
        if byte < 0x80:
            return value
        shift += 7


def _encode_varint(value: int) -> bytes:
    encoded = bytearray()
    while value >= 0x80:
        encoded.append(value & 0x7F | 0x80)
        value >>= 7
    return bytes([*encoded, value])
