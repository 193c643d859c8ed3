"""File names that Windows, macOS and Linux all accept, and those in the zips that they make."""

import re
import zipfile
from contextlib import suppress

_IS_UTF_8 = 0x800
"""The flag of a zip's member that says how its name is encoded."""
_MAX_BYTES = 120
"""It leaves room for a folder within the 260 characters of a path on Windows."""
_DEVICE = re.compile(r"(?i)(con|prn|aux|nul|com\d|lpt\d) *(\.|$)")
"""Windows takes these for devices, whatever suffix follows."""


def as_file_name(name: str, default: str) -> str:
    """The name without what any of the three forbids. Of a long one the end is kept, which has the suffix."""
    name = re.sub(r'[\x00-\x1f<>:"/\\|?*]+', "-", name)
    name = name.encode(errors="replace")[-_MAX_BYTES:].decode(errors="ignore").strip(" .")
    return f"_{name}" if _DEVICE.match(name) else name or default


def member_path(member: zipfile.ZipInfo) -> str:
    """Windows may write backslashes in a zip, and macOS writes UTF-8 without saying so."""
    name = member.filename
    if not member.flag_bits & _IS_UTF_8:
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return name.replace("\\", "/")
