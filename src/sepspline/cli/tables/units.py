"""Currencies and units beside numbers. The lists are closed, so that A12 and 4WD stay labels."""

import polars as pl

_CODES = """AED AFN AMD ANG AOA ARS AUD AWG AZN BAM BBD BDT BGN BHD BIF BMD BND BOB BRL BSD BTC BTN
BWP BYN BZD CAD CDF CHF CLP CNY COP CRC CVE CZK DJF DKK DOP DZD EGP ERN ETB EUR FJD GBP GEL GHS GMD
GNF GTQ GYD HKD HNL HRK HTG HUF IDR ILS INR IQD IRR ISK JMD JOD JPY KES KGS KHR KMF KRW KWD KYD KZT
LAK LBP LKR LRD LSL LYD MAD MDL MGA MKD MMK MNT MOP MRU MUR MVR MWK MXN MYR MZN NAD NGN NIO NOK NPR
NZD OMR PAB PEN PGK PHP PKR PLN PYG QAR RMB RON RSD RUB RWF SAR SBD SCR SDG SEK SGD SLE SOS SRD SSP
SYP SZL THB TJS TMT TND TRY TTD TWD TZS UAH UGX USD UYU UZS VES VND VUV WST XAF XCD XOF XPF YER ZAR
ZMW ZWG"""
_CURRENCY = (
    rf"(?:[A-Z]{{0,3}}\p{{Sc}}[A-Z]{{0,2}}|{'|'.join(_CODES.split())}"
    r"|(?:[kK]r|Fr|Rs|Rp)\.?|zł|Kč|Ft|lei|TL|円|元)"
)
_MEASURE = (
    r"(?:[nµμumcdhkMGT]?(?:[mgslLVWJ]|Hz|Pa|Wh|Ah|VA|mol|bar|Ω|Nm)|[µμumkM][ANFt]|[kKMGT]i?B"
    r"|t|h|min|ha|cc|dB|rpm|pp[mb]|psi|hp|kcal|lbs?|oz|ft|in|mi|mph|yd"
    r"|(?:sq|cu)\.? ?(?:ft|in|yd|mi|k?m)\.?|acres?)[²³23]?"
)
_PREFIX = rf"^\s*([+\-\u2212]?)\s*({_CURRENCY})\s*"
# A lone capital needs its space: 12 A is a current, 12A a seat.
_SUFFIX = (
    rf"(\d\.?)(\s*(?:(?:{_CURRENCY}|{_MEASURE}|[%‰])?/{_MEASURE}|{_CURRENCY}|{_MEASURE}"
    r"|[%‰℃]|[°º] ?[CF]?)|\s+[ACFKN])\s*$"
)
# Thousands and millions count only beside a currency: $4K is a price, 4K a screen.
_SCALED = rf"^(\s*[+\-\u2212]?\s*{_CURRENCY}\s*-?[\d.,]+)\s*([kKMB]|MM|[mb]n)\s*$"
_DEBIT = (
    rf"^\s*(?:\(\s*({_CURRENCY})|({_CURRENCY})\s*\()\s*(\d[^()]*)\)\s*$"
    rf"|^\s*\((\d[^()]*{_CURRENCY})\)\s*$"
)


def without_units(text: pl.Series) -> pl.Series:
    text = text.str.replace(_DEBIT, "-$1$2$3$4").str.replace(_SCALED, "$1")
    return text.str.replace(_PREFIX, "$1").str.replace(_SUFFIX, "$1")


def units_of(text: pl.Series) -> pl.Series:
    """What `without_units` removes from each cell: "" for nothing."""
    text = text.str.replace(_DEBIT, "-$1$2$3$4")
    before, after, scale = (text.str.extract(end, 2) for end in (_PREFIX, _SUFFIX, _SCALED))
    after = scale.fill_null(after).fill_null("").str.strip_chars()
    return (before.fill_null("") + " " + after).str.strip_chars()
