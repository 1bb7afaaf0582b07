"""What the two methods' steps cost, in units of effort: about a second on one core.

Work is counted, not timed, so that a result never depends on the machine's load. Each formula is
the count of a step's operations times a rough price for one. The prices decide only where the
method gives up, so changing one changes which models get an answer at a given effort.

Sizes are in words of 64 bits. A sum or product of fractions takes a few products and a gcd of their
words. At hundreds of words those cost between n log n and n², which n^1.5 stands for.
"""

_WORD_BITS = 64

_STEP = 1e-6
_INVERSE = 6e-11
"""For each of S³: LAPACK's inverse has 2S³ operations, at about 30 GFlop/s."""
_PRODUCT = 1e-9
"""One multiply-add in a sum that the kernel may not reorder."""
_READ_ENTRY = 1e-5
"""Making one `Step` in Python, with a fraction's division, product and two sums."""
_READ_NUMBER = 5e-5
"""Looking for the simple fraction that one distinct number stands for."""
_CHARPOLY = 2e-11
"""FLINT takes n³ word operations for each prime, and n·bits / 64 primes: this is for n⁴·bits."""
_FRACTION_CALL = 1e-6
"""One product and sum of small fractions, called from Python."""
_FRACTION_WORDS = 2e-7
"""What long fractions add to that, for each words^1.5."""
_POLYNOMIAL_CALL = 2e-6
"""One multiple and sum of short polynomials, called from Python."""
_COEFFICIENT = 1.3e-7
"""What each small coefficient adds to that."""
_COEFFICIENT_WORDS = 7e-9
"""What a long one adds, for each words^1.5. They share a denominator, so there is no gcd."""
_SIGN_PASSES = 24
"""An advantage's sign in balls and its two Taylor shifts take as long as so many of those sums."""
_MOVED_WORDS = 3e-8
"""One coefficient of a polynomial that is moved to another interval, for each words^1.5."""
_BALL_PRODUCT = 1e-7
"""One product of balls inside FLINT's solver."""
_BALL_CALL = 3e-6
"""One operation on balls, called from Python."""
_SLOPE_WORDS = 5e-7
"""The fractions behind one transition's slopes, for each words^1.5: two products and three sums."""

AFTER_DETERMINANT = 4
"""What follows a determinant costs several times as much: give up before it, not after."""


def float_step(n_states: int, n_actions: int) -> float:
    """One step of the floating-point walk: a dense inverse, and 7 products with it and with P."""
    return _STEP + _INVERSE * n_states**3 + _PRODUCT * 7 * n_states**2 * (n_actions + 2)


def reading_entries(count: int) -> float:
    return _READ_ENTRY * count


def reading_numbers(count: int) -> float:
    return _READ_NUMBER * count


def determinant(n_states: int, denominator_bits: int) -> float:
    """det(I - γP) of one block, whose entries have a common denominator of so many bits."""
    return _CHARPOLY * n_states**4 * (1 + denominator_bits)


def numerator_term(n_transitions: int, bits: int) -> float:
    """One more coefficient of every state's numerator: a product and a sum for each transition."""
    return n_transitions * (_FRACTION_CALL + _FRACTION_WORDS * _long_arithmetic(bits))


def advantages(n_transitions: int, length: int, bits: int) -> float:
    """Every pair's advantage: a multiple and a sum of polynomials for each transition."""
    return n_transitions * _polynomial_sum(length, bits)


def signs(n_pairs: int, length: int, bits: int) -> float:
    """Each advantage's sign below a point, and the search for its next root."""
    return n_pairs * _SIGN_PASSES * _polynomial_sum(length, bits)


def moved_polynomial(length: int, end_bits: int) -> float:
    """What Descartes' test adds to `signs`: each power of an end lengthens every coefficient."""
    return _MOVED_WORDS * length * _long_arithmetic(length * end_bits)


def slopes(n_transitions: int, bits: int) -> float:
    """One backup's derivatives. Each transition's two are made into balls, and then used."""
    return n_transitions * (3 * _BALL_CALL + _SLOPE_WORDS * _long_arithmetic(bits))


def ball_solve(n_states: int, n_columns: int) -> float:
    """A block's linear system: 3n³ for a verified inverse, then each column solved and read."""
    products = _BALL_PRODUCT * n_states * n_states * (3 * n_states + n_columns)
    return products + _BALL_CALL * n_states * n_columns


def blurs(n_numbers: int, n_pairs: int) -> float:
    """Adding each rounded number's part to each pair's blur."""
    return _BALL_CALL * n_numbers * n_pairs


def _polynomial_sum(length: int, bits: int) -> float:
    return _POLYNOMIAL_CALL + length * (_COEFFICIENT + _COEFFICIENT_WORDS * _long_arithmetic(bits))


def _long_arithmetic(bits: int) -> float:
    return (bits / _WORD_BITS) ** 1.5
