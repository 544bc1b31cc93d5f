"""Keeps a file or folder from the machine's other users: by its mode, or on Windows by its access list.

The system and its administrators keep their access, as root does.
"""

import shlex
import sys
from pathlib import Path

if sys.platform == "win32":
    import win32api
    import win32security as security

    _SYSTEM, _ADMINISTRATORS = "S-1-5-18", "S-1-5-32-544"
    _CREATOR_OWNER, _OWNER_RIGHTS = "S-1-3-0", "S-1-3-4"

    def _user() -> str:
        token = security.OpenProcessToken(win32api.GetCurrentProcess(), security.TOKEN_QUERY)
        return security.ConvertSidToStringSid(security.GetTokenInformation(token, security.TokenUser)[0])

    def make_private(path: Path) -> None:
        """The list takes nothing from the folder above, and passes to all that a folder comes to hold."""
        passed_on = "OICI" if path.is_dir() else ""
        entries = "".join(f"(A;{passed_on};FA;;;{who})" for who in (_user(), _SYSTEM, _ADMINISTRATORS))
        described = security.ConvertStringSecurityDescriptorToSecurityDescriptor(f"D:P{entries}", 1)
        parts = security.DACL_SECURITY_INFORMATION | security.PROTECTED_DACL_SECURITY_INFORMATION
        try:
            security.SetFileSecurity(str(path), parts, described)
        except security.error as error:
            raise OSError(None, error.strerror.rstrip("."), str(path), error.winerror) from None

    def is_open_to_others(path: Path) -> bool:
        """A disk that keeps no lists, such as FAT, is open to all."""
        parts = security.OWNER_SECURITY_INFORMATION | security.DACL_SECURITY_INFORMATION
        try:
            described = security.GetNamedSecurityInfo(str(path), security.SE_FILE_OBJECT, parts)
        except security.error:
            return True
        if (entries := described.GetSecurityDescriptorDacl()) is None:
            return True
        owner = security.ConvertSidToStringSid(described.GetSecurityDescriptorOwner())
        own = {_user(), owner, _SYSTEM, _ADMINISTRATORS, _CREATOR_OWNER, _OWNER_RIGHTS}
        return any(
            kind != security.ACCESS_DENIED_ACE_TYPE and security.ConvertSidToStringSid(who) not in own
            for (kind, _), *_, who in map(entries.GetAce, range(entries.GetAceCount()))
        )

    def how_to_close(folder: Path) -> str:
        grants = f'/inheritance:r /grant:r "*{_user()}:(OI)(CI)F"'
        return f'Run `icacls "{folder}" /reset /t`, then `icacls "{folder}" {grants}`.'

else:

    def make_private(path: Path) -> None:
        path.chmod(0o700 if path.is_dir() else 0o600)

    def is_open_to_others(path: Path) -> bool:
        return bool(path.stat().st_mode & 0o077)

    def how_to_close(folder: Path) -> str:
        return f"Run `chmod 700 {shlex.quote(str(folder))}`."
