"""A seccomp filter that refuses the system calls that Lambda's sandbox refuses.

As a script, it puts the filter in force and runs its arguments. That needs neither root nor user namespaces.
"""

import ctypes
import errno
import os
import struct
import sys

LIBC = ctypes.CDLL(None, use_errno=True)
# Linux on x86-64.
PTRACE, PRCTL = 101, 157
PR_SET_PDEATHSIG, PR_SET_SECCOMP, PR_SET_CHILD_SUBREAPER, PR_SET_NO_NEW_PRIVS = 1, 22, 36, 38
SECCOMP_MODE_FILTER = 2
# Classic BPF: three operations, two offsets in `struct seccomp_data`, and two verdicts.
LOAD, JUMP_IF_EQUAL, RETURN = 0x20, 0x15, 0x06
CALL_NUMBER, FIRST_ARGUMENT = 0, 16
ALLOW, REFUSE = 0x7FFF0000, 0x00050000 | errno.EPERM


def instruction(operation: int, operand: int, *, skip_if_true: int = 0, skip_if_false: int = 0) -> bytes:
    return struct.pack("HBBI", operation, skip_if_true, skip_if_false, operand)


def refuse_if(value: int) -> list[bytes]:
    return [instruction(JUMP_IF_EQUAL, value, skip_if_false=1), instruction(RETURN, REFUSE)]


FILTER = [
    instruction(LOAD, CALL_NUMBER),
    *refuse_if(PTRACE),
    instruction(JUMP_IF_EQUAL, PRCTL, skip_if_true=1),
    instruction(RETURN, ALLOW),
    instruction(LOAD, FIRST_ARGUMENT),
    *refuse_if(PR_SET_CHILD_SUBREAPER),
    *refuse_if(PR_SET_PDEATHSIG),
    *refuse_if(PR_SET_NO_NEW_PRIVS),
    instruction(RETURN, ALLOW),
]


class Program(ctypes.Structure):
    """`struct sock_fprog`, in which the kernel takes a filter."""

    _fields_ = (("length", ctypes.c_ushort), ("instructions", ctypes.c_char_p))

    def __init__(self, instructions: list[bytes]) -> None:
        super().__init__(len(instructions), b"".join(instructions))


def checked(result: int) -> int:
    """The result of a call of `LIBC`, unless it has failed."""
    if result < 0:
        raise OSError(ctypes.get_errno(), f"seccomp: {os.strerror(ctypes.get_errno())}")
    return result


def forbid_new_privileges() -> None:
    """A thread must do this before it takes a filter. What it starts then gains nothing from a setuid program."""
    checked(LIBC.prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))


def enter() -> None:
    forbid_new_privileges()
    checked(LIBC.prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, ctypes.byref(Program(FILTER)), 0, 0))


if __name__ == "__main__":
    try:
        enter()
    except OSError as error:
        sys.exit(error.strerror)
    os.execv(sys.argv[1], sys.argv[1:])
