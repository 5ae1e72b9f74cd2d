"""RSA keys from a seed, as c2sp.org/det-keygen specifies. A stored format."""

import hmac
from collections.abc import Iterator
from functools import cache
from math import gcd, lcm, prod

from cryptography.hazmat.primitives.asymmetric import rsa

_EXPONENT = 65537
_SIEVE_LIMIT = 2**15  # changes the speed, never the key
_BASES = (2, 3, 5, 7, 11)


def derive(seed: bytes, bits: int) -> rsa.RSAPrivateKey:
    """The key of this seed and size. `bits` is a multiple of 16, from 2048 up."""
    primes = filter(_is_prime, _candidates(seed, bits))
    while True:
        p, q = next(primes), next(primes)
        totient = lcm(p - 1, q - 1)
        if gcd(p - 1, q - 1) < 2**32 and gcd(_EXPONENT, totient) == 1:
            break
    d, public = pow(_EXPONENT, -1, totient), rsa.RSAPublicNumbers(_EXPONENT, p * q)
    numbers = rsa.RSAPrivateNumbers(p, q, d, d % (p - 1), d % (q - 1), pow(q, -1, p), public)
    return numbers.private_key()  # OpenSSL tests both primes again, with random bases


def _candidates(seed: bytes, bits: int) -> Iterator[int]:
    """Numbers of half the size from HMAC_DRBG, with their top two and bottom three bits set."""
    key, value = bytes(32), b"\1" * 32
    for step in (b"\0", b"\1"):
        key = _mac(key, value + step + seed + b"det RSA key gen" + bits.to_bytes(2))
        value = _mac(key, value)
    while True:
        drawn = b""
        while len(drawn) < bits // 16:
            value = _mac(key, value)
            drawn += value
        yield int.from_bytes(drawn[: bits // 16]) | 0b11 << (bits // 2 - 2) | 0b111
        key = _mac(key, value + b"\0")
        value = _mac(key, value)


def _mac(key: bytes, message: bytes) -> bytes:
    return hmac.digest(key, message, "sha256")


def _is_prime(candidate: int) -> bool:
    """Miller-Rabin for a number that is 3 modulo 4. Fixed bases do, since nobody chooses it."""
    if any(gcd(candidate, product) > 1 for product in _small_primes()):
        return False
    return all(pow(base, candidate // 2, candidate) in (1, candidate - 1) for base in _BASES)


@cache
def _small_primes() -> tuple[int, int]:
    """Their product in two parts: the short one settles most candidates."""
    composites = {n for step in range(2, 256) for n in range(step * step, _SIEVE_LIMIT, step)}
    primes = [n for n in range(3, _SIEVE_LIMIT) if n not in composites]
    return prod(primes[:100]), prod(primes[100:])
