"""The system calls that bubblewrap's namespaces alone would leave open, as a BPF filter."""

import errno
import platform
import struct

from goalrun.errors import EnvironmentFaultError

_ARCHITECTURES = {"x86_64": (0, 0xC000003E), "aarch64": (1, 0xC00000B7)}

# Numbers on x86-64 and on AArch64.
_ABSENT = {
    # The caller's keyring, which also outlives a job.
    "add_key": (248, 217),
    "request_key": (249, 218),
    "keyctl": (250, 219),
    # Memory that the worker's watch cannot see.
    "memfd_create": (319, 279),
    "memfd_secret": (447, 447),
    # New namespaces. A filter cannot read clone3's flags; libc then uses clone.
    "unshare": (272, 97),
    "setns": (308, 268),
    "clone3": (435, 435),
    # Kernel interfaces that Docker also withholds.
    "bpf": (321, 280),
    "perf_event_open": (298, 241),
    "userfaultfd": (323, 282),
    "io_uring_setup": (425, 425),
    "syslog": (103, 116),
}
_CLONE, _SOCKET, _SET_AFFINITY = (56, 220), (41, 198), (203, 122)
_CLONE_NEWUSER, _AF_VSOCK, _X32_BIT = 0x10000000, 40, 0x40000000

_LOAD, _IF_EQUAL, _IF_AT_LEAST, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x35, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _FIRST_ARGUMENT = 0, 4, 16
_ALLOW, _ERRNO = 0x7FFF0000, 0x00050000


def _step(code: int, operand: int, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("=HBBI", code, skip_if_true, skip_if_false, operand)


def _refuse(test: int, operand: int, error: int) -> list[bytes]:
    return [_step(test, operand, skip_if_false=1), _step(_RETURN, _ERRNO | error)]


def _refuse_argument(number: int, test: int, operand: int) -> list[bytes]:
    body = [_step(_LOAD, _FIRST_ARGUMENT), *_refuse(test, operand, errno.EPERM)]
    body.append(_step(_RETURN, _ALLOW))
    return [_step(_IF_EQUAL, number, skip_if_false=len(body)), *body]


def program() -> bytes:
    if platform.machine() not in _ARCHITECTURES:
        raise EnvironmentFaultError(
            f"The bubblewrap sandbox needs x86-64 or AArch64, not {platform.machine()}. Use Docker."
        )
    column, audit_name = _ARCHITECTURES[platform.machine()]
    steps = [
        _step(_LOAD, _ARCHITECTURE),
        _step(_IF_EQUAL, audit_name, skip_if_true=1),
        _step(_RETURN, _ERRNO | errno.ENOSYS),
        _step(_LOAD, _NUMBER),
        *_refuse(_IF_AT_LEAST, _X32_BIT, errno.ENOSYS),
    ]
    for numbers in _ABSENT.values():
        steps += _refuse(_IF_EQUAL, numbers[column], errno.ENOSYS)
    # Affinity is the CPU cap. Reporting success keeps libraries that pin their threads working.
    steps += _refuse(_IF_EQUAL, _SET_AFFINITY[column], 0)
    steps += _refuse_argument(_CLONE[column], _IF_ANY_BIT, _CLONE_NEWUSER)
    # A virtual machine's sockets to its host ignore network namespaces.
    steps += _refuse_argument(_SOCKET[column], _IF_EQUAL, _AF_VSOCK)
    return b"".join([*steps, _step(_RETURN, _ALLOW)])
