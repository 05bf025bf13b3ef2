"""Find email addresses, payment cards, bank accounts and phone numbers, in any script."""

from typing import Literal, NamedTuple

import regex
from phonenumbers import is_possible_number_string, normalize_digits_only
from stdnum import iban, luhn

Kind = Literal["email", "card", "account", "phone"]

# Full-width forms, dashes and spaces. One character for one, so that positions hold.
_TO_ASCII = {code: chr(code - 0xFEE0) for code in range(0xFF01, 0xFF5F)} | {
    ord(wide): plain for wide, plain in zip("‐‑‒–−ー\xa0\u202f\u3000", "------   ", strict=True)
}
# These scripts put no space between an address and the next word.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}\p{Thai}]"
_LETTER = rf"[\w--{_UNSPACED}]"
_EMAIL = regex.compile(
    rf"""(?:://[^\s/@]*+@|\\[nrt])(*SKIP)(*FAIL)  # a URL's user, an escape in JSON
    | (?:{_LETTER}(?:[{_LETTER}.+%-]|'(?=\w))*+|{_UNSPACED}++)(*SKIP)(?<!\bgit)@(?!v?\d+\.\d|\dx\.)
      (?:(?:[{_LETTER}-]++|{_UNSPACED}++)\.(?=\w)){{1,8}}
      (?:[{_LETTER}--[\d_]]{{2,}}+|(?<={_UNSPACED}\.){_UNSPACED}{{2,}}+)(?!:[\w~.-]*/|\.[a-z])""",
    regex.VERBOSE | regex.V1,
)
_NUMBER = regex.compile(
    r"""(?=[+(\d]|[A-Za-z]{2}\d)(?<![A-Za-z\d_\#\p{Sc}](?<!\\[nrt])|[A-Za-z\d]-|\d[.:])(?:
      (?P<iban>[A-Za-z]{2}\d\d(?:[A-Za-z\d]{11,30}|(?:[ ][A-Za-z\d]{4}){2,7}(?:[ ][A-Z\d]{1,3})?))
    | (?:\d{4}([-./])[01]?\d\2[0-3]?\d|[0-3]?\d([-./])[0-3]?\d\3\d{4}  # a date
        | (?<=[ ][<>]=?[ ]|(?i:[\W_]ids?)\W{1,6})\d{7,}+)(?![-.]?\d)(*SKIP)(*FAIL)  # operand, id
    | (?=(?:[-+ ()./]{0,3}\d){7})(?:\+\d{1,3}[-. ]?)?
      (?:(?:\d[ ]?)?\(\+?\d[\d -]{0,5}\)[-. ]?|0\d{1,4}[ ]?/[ ]?)?
      \d++(?:(?:\.\d++){1,5}|(?:(?![ ]\d{4}-\d\d-)[- ]\d++){0,7})
    )(?![A-Za-z\d_%]|[-.:][A-Za-z]*\d|,\d\d\b|[ ]?\p{Sc}(?!\d))""",
    regex.VERBOSE,
)
# phonenumbers can judge a national number only for a given country, so these go by grouping.
_NATIONAL = regex.compile(
    r"""(?![1-9][\d ]*(?:0000|[ ]000)$(?<!.{14})|[1-9]\d?(?:[ ]\d{3})+$)  # not an amount
    (?!(?:(?:1\d|20)\d\d\b.?)+$|1[4-9]\d{8}(?:\d{3})?$|20\d\d[01]\d[0-3]\d{5,7}$)  # nor a time
    (?: (?:\d[ ]?)?\(.+\).?\d{2,}(?:.\d{2,})* | 0\d{1,5}(?:[-/ ]+\d{2,}){1,5} | 0\d(?:\.\d\d){4}
      | (?:\d[- ])?\d{2,5}[- ]\d{3,8}(?:(?:[- ]\d\d){1,2}|(?:[- ]\d{3,8}){0,3})
      | \d{3}\.\d{3}\.\d{4} | \d{2,3}(?:[ ]\d\d){3} | (?!.0{6})\d{10,20})""",
    regex.VERBOSE,
)


class Contact(NamedTuple):
    """Where a text gives a way to reach or charge a person."""

    start: int
    end: int
    kind: Kind


def contacts_in(text: str) -> list[Contact]:
    """The contacts in a text, in order and without overlap."""
    text = text.translate(_TO_ASCII)
    found = [Contact(*x.span(), "email") for x in _EMAIL.finditer(text)] if "@" in text else []
    if found:
        text = _EMAIL.sub(lambda email: "@" * len(email[0]), text)
    position = 0
    while match := _NUMBER.search(text, position):
        position = match.start() + 4 if match["iban"] else match.end()
        # A match may run on into the next words, as a card does into its expiry date.
        groups = match[0].split(" ")
        for number in (" ".join(groups[:end]) for end in (None, -1, -2)):
            if number and (kind := _kind_of(number)):
                position = match.start() + len(number)
                found.append(Contact(match.start(), position, kind))
                break
    return sorted(found)


def _kind_of(number: str) -> Kind | None:
    digits = normalize_digits_only(number)
    if number[0].isalpha():
        # A mistyped IBAN is as private as a valid one.
        is_plain = number.isupper() and len(digits) == len(number.replace(" ", "")) - 2
        is_iban = len(digits) > 11 and (is_plain or iban.is_valid(number, check_country=False))
        return "account" if is_iban else None
    if "+" in number:
        is_decimal = "." in number and number[1:].replace(".", "", 1).isdecimal()
        return "phone" if not is_decimal and is_possible_number_string(f"+{digits}", "ZZ") else None
    shape = "".join(str(int(x)) if x.isdecimal() else x for x in number)
    if len(digits) < 7 or not _NATIONAL.fullmatch(shape):
        return None
    if len(pairs := shape.split()) == 4 and len(digits) == 8:
        return None if pairs == sorted(pairs) else "phone"
    if len(digits) < 9 and shape[0] not in "0(":
        low, high = int(digits[:-4]), int(digits[-4:])
        is_range = low < high <= 2 * low or high % 100 == 0
        return "phone" if shape[-5] in "- " and not is_range else None
    if len(digits) < 12 or (len(digits) < 16 and shape[0] in "0("):
        return "phone"
    return "card" if 13 <= len(digits) <= 19 and luhn.is_valid(digits) else "account"
