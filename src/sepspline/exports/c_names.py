"""What may stand in C source: a function's name, and users' text in comments."""

import json
import re
from typing import Any

_KEYWORDS = """alignas alignof asm auto bool break case char const constexpr continue default do
    double else enum extern false float for goto if inline int long main nullptr register restrict
    return short signed sizeof static struct switch true typedef typeof union unsigned void volatile
    while"""
_LIBRARY = """abort abs calloc div double_t errno exit float_t fpclassify free index isfinite
    isgreater isgreaterequal isinf isless islessequal islessgreater isnan isnormal isunordered
    linux malloc math_errhandling printf puts rand realloc signal signbit system time unix
    INFINITY NAN NULL HUGE_VAL[FL]? (FP|M|MATH)_[A-Z0-9_]+"""
# Each of these also has a float and a long double form.
_MATHS = """a?(cos|sin|tan)h? atan2 cbrt ceil copysign erfc? exp(2|10|m1)? fabs fdim floor fma fmax
    fmin fmod frexp hypot ilogb [jy][01n] ldexp [lt]?gamma l?l?(rint|round) log(10|1p|2|b)? modf nan
    nearbyint nextafter nexttoward pow remainder remquo scalbl?n sqrt trunc"""
_TAKEN = "|".join([*f"{_KEYWORDS} {_LIBRARY}".split(), *(f"{x}[fl]?" for x in _MATHS.split())])


def check_name(name: Any) -> None:
    if not (isinstance(name, str) and re.fullmatch("[A-Za-z][A-Za-z0-9_]*", name)):
        raise ValueError(
            f"name must be a letter and then letters, digits or underscores, not {name!r}"
        )
    if re.fullmatch(_TAKEN, name):
        raise ValueError(f"name={name!r} already has a meaning in C; choose another")


def quoted(text: Any) -> str:
    """An ASCII JSON string that neither ends nor opens a comment, and holds no trigraph."""
    risky = r"(?<=\*)/|(?<=/)\*|(?<=\?)\?"
    return re.sub(risky, lambda found: f"\\u{ord(found[0]):04x}", json.dumps(str(text)))
