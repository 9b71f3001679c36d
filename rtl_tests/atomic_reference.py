"""What the atomic operations mean, for the benches of local and global memory."""

import operator

OPERATIONS = ("add", "sub", "xchg", "cmpxchg", "min", "max", "umin", "umax", "and", "or", "xor")
_UNSIGNED = {
    "add": operator.add,
    "sub": operator.sub,
    "xchg": lambda old, x: x,
    "umin": min,
    "umax": max,
    "and": operator.and_,
    "or": operator.or_,
    "xor": operator.xor,
}


def perform(contents, atomic, address, operand):
    """Changes a byte array, and returns the old value."""
    place, modulus = slice(address, address + atomic.size), 1 << atomic.bits
    old = int.from_bytes(contents[place], "little")
    if atomic.operation == "cmpxchg":
        compared, offered = divmod(operand, modulus)
        new = offered if old == compared else old
    elif atomic.operation in ("min", "max"):
        new = _UNSIGNED[f"u{atomic.operation}"](old, operand, key=lambda x: x ^ modulus >> 1)
    else:
        new = _UNSIGNED[atomic.operation](old, operand)
    contents[place] = (new % modulus).to_bytes(atomic.size, "little")
    return old


def some_operand(random, contents, atomic, address):
    """Half of those for `cmpxchg` compare with the present value."""
    operand = random.getrandbits(atomic.operand_bits)
    if atomic.operation == "cmpxchg" and random.random() < 0.5:
        present = int.from_bytes(contents[address : address + atomic.size], "little")
        return operand % (1 << atomic.bits) | present << atomic.bits
    return operand
