"""Find keys, tokens and passwords in a text, without contacting any network.

Kingfisher knows the providers' formats. The patterns here find what only its place or shape shows.
"""

import re
from functools import cache
from itertools import groupby
from string import ascii_letters, digits, hexdigits
from urllib.parse import unquote

from kingfisher_sdk import Rules, Scanner

SECRET = "[secret]"

# A private key, the password of a URL or a login, or the value after a header or a name.
_BY_PLACE = re.compile(
    r"""(?P<block>-----BEGIN[ A-Z]{1,20}PRIVATE[ ]KEY[ A-Z]{0,6}-----(?:
        (?=(?s:.){0,200}?[\w+/]{16})(?:[^-]|-(?!----))++-----END[ A-Z]{1,40}-----
        | (?:(?:\s|\\[rn])++[\w+/=]{16,}+)++))  # a log cut its end off
    | ://(?P<user>[^\s:/@]*+):(?!(?P=user)@)(?P<url>[^\s/"]{1,256})@  # not postgres:postgres
    | [ ]-u[ ]?\w[\w.@-]{0,63}+[ ]-p(?P<apart>[ ])?(?!-)(?P<login>[^\s"'`\\;|]{4,64}+)
    | (?=[PpSsTtAaKkBb])(?<!\[)(?i:authorization[\\"':= ]{1,8}(?P<header>basic|bearer|token)
        | (?P<password>pass(?:w[a-z]{1,3}|phrase)|pwd|(?<=_)pass|secret(?:[-_]?key)?)
        | (?P<token>token|bearer|(?:api|access|private|account)[-_ ]?key|(?-i:(?<=_)KEY))|key|basic)
      (?P<link>[\\"'\]*]{0,3}[ ]{0,9}(?::=|=>|[:=：]|>(?=[^\s<]{1,256}</))(?:\*\*)?[ ]{0,9}
        | (?:[ ](?:is|was|to):?)?[ ])
      (?=\\?(?P<quote>["'`])(?P<quoted>[^\s,.)"'`].{0,255}?)\\?(?P=quote)
        | (?P<bare>(?:(?![\\"'`,;()<>\[\]{}]|&\w+=)[!-~À-ԯ]){4,}+)(?P<after>[ ]-|.?))
      (?:(?P=bare)(?<=\S{64}))?  # a long value is read once""",
    re.VERBOSE | re.ASCII,
)
# Lists of `name=value` that carry credentials under any name: cookies, and a URL's query.
_PAIRS = re.compile(
    r"""(?i:cookies?)[\\"':= ]{1,8}(?P<cookies>(?:[\w.-]++=[^\s;"'\\]*+(?:;[ ]?)?)++)
    | (?<=[\w/])\?(?P<query>[\w.%-]++=[\w.%&=+/:,;~-]*+)""",
    re.VERBOSE | re.ASCII,
)
# Keys of no known format, and passwords that mix letters, digits and symbols.
_BY_SHAPE = re.compile(
    r"""(?:(?<![\w+/.$%#@&*^!?~\\-])|(?<=\\n))(?=[!-~]{8})(?:
      (?P<aws_id>A[KS]IA[A-Z\d]{16}\b)  # Kingfisher reports one only beside its secret
    | (?P<key>sk[-_][\w-]{12,200}+|[a-z]{2,8}[-_][\w-]{32,200}+|[A-Za-z\d+/]{40})(?![\w+/=-]|\.\w)
    | (?![A-Za-z]++\#[A-Z]*+\d++\b|[\w-]*+(?:%[\dA-F]{2}|@[\da-f]{7}))  # Order#12, a%20b
      (?=[\w!#$%&*@^?+~-]{0,60}?(?:[#$@!][\w#$@]|\d{3}[!#$@*]|\d[A-Za-z]\w{0,20}+[!#$%&*@^]))
      (?P<password>(?:[\w!#$%&*@^+~-]|\?(?=\w)){8,64}+)(?![(\[/=]|[.:]\w))""",
    re.VERBOSE | re.ASCII,
)
# What stands in for a secret, such as `$TOKEN` or a path; then a name, a version or a URL.
_READABLE = re.compile(
    r"""(?P<stand_in>\$[A-Za-z_]\w*|[$%]?[<{(\[].*|%\w+%?|[A-Z]+(?:[-_][A-Z]+)+
      | .*(?:\.\.\.|…|\*\*\*).*|[xX•]+|(?i:your.*|pass(?:word)?|secret|token|none|null|true|false)
      | [~.]*/[a-z._-]+(?:/.*)?|--?[a-z-]+|[\w.]+\(.*\)|[A-Z][a-z]+[ ][a-z].*)
    | _*[^\W\d_]+(?:[-_./]+[^\W\d_]+\d{0,3})*_* | (?:\w+:)?\d+(?:[-.:/]\d+)+ | \w+://.*""",
    re.VERBOSE,
)
_BASE64 = set(ascii_letters + digits + "+/=-_.~")
_WORD_A_LINE = bytes(x if bytes([x]).isalnum() or x in b"-_." else ord("\n") for x in range(256))


def secrets_in(text: str) -> set[str]:
    """The secret values in a text. One may contain another, so replace the longest first."""
    found = {
        x["block"] or x["url"] or (_login_secret(x) if x["login"] else _named_secret(x))
        for x in _BY_PLACE.finditer(text)
    }
    for match in _PAIRS.finditer(text):
        pairs = (match["cookies"] or match["query"]).replace("&", ";").split(";")
        values = (pair.partition("=")[2].rstrip(".,:") for pair in pairs)
        found.update(filter(_is_a_session if match["cookies"] else _is_a_signature, values))
    for match in _BY_SHAPE.finditer(text):
        is_password = match["password"] and _has_both_cases(match[0]) and _has_digit(match[0])
        if is_password or match["aws_id"] or (match["key"] and _is_random(match[0])):
            found.add(match[0])
    # Kingfisher's rule for private keys is quadratic, and many others need white space after a key.
    data = text.encode(errors="replace").replace(b"-----BEGIN", b"") + b"\n"
    for view in (data, data.translate(_WORD_A_LINE).replace(b".\n", b"\n")):
        found |= {x.secret for x in _scanner().scan(view) if x.visible and "\n" not in x.secret}
    # The caller replaces a value everywhere, and a very short one is part of other words.
    return {x for x in found if len(x) > 3 and SECRET not in x and not _is_stand_in(x)}


@cache
def _scanner() -> Scanner:
    return Scanner(Rules(), base64=False)


def _named_secret(match: re.Match[str]) -> str:
    """The value after a name such as `password`, or "" if it reads as code or prose."""
    value = match["quoted"] or match["bare"].rstrip(".:?")
    link, after = match["link"], match["after"]
    if after in ("(", "["):
        return ""
    if match["password"]:
        is_literal = match["quoted"] and link != " " and match["quote"] != "`"
        is_setting = link == "=" and after not in (",", ")") and "." not in value
        is_flag = match.string.endswith("--", 0, match.start())
        ends_argument = match["quoted"] or (value == match["bare"] and after in ("", " -", "`"))
        if is_literal or is_setting or (is_flag and ends_argument):
            return value
    if " " in value or len(value) < (6 if match["password"] else 8):
        return ""
    is_word = _READABLE.fullmatch(value.strip("!*")) or (link == " " and not _has_digit(value))
    is_named = (match["password"] or match["token"]) and not is_word
    return value if is_named or match["header"] or _is_random(value) else ""


def _login_secret(match: re.Match[str]) -> str:
    """The value of `-p` after a user's name, or "" if it reads as a port or another name."""
    value = match["login"].rstrip(".,)")
    is_name = match["apart"] and (len(value) < 8 or _READABLE.fullmatch(value))
    return "" if is_name or not any(map(str.isalpha, value.partition("/")[0])) else value


def _is_a_session(value: str) -> bool:
    """True unless a cookie's value is short or readable, as a setting or a domain is."""
    return len(value) >= 8 and not _READABLE.fullmatch(value)


def _is_a_signature(value: str) -> bool:
    """True if a query's value is opaque. One as long as a commit's hash is taken for that."""
    value = unquote(value)
    if set(value) <= set(hexdigits):
        return len(value) >= 32 and len(value) != 40
    return len(value) >= 20 and set(value) <= _BASE64 and _is_random(value)


def _is_stand_in(value: str) -> bool:
    return bool((match := _READABLE.fullmatch(value)) and match["stand_in"])


def _is_random(value: str) -> bool:
    """True if a value has a long part in both cases that, unlike a name, is not mostly words."""
    part = max(value.replace("_", ".").replace("-", ".").split("."), key=len)
    runs = [len(list(run)) for is_lower, run in groupby(part, str.islower) if is_lower]
    in_words = sum(length + 1 for length in runs if length > 2)
    return len(part) >= 12 and _has_both_cases(part) and in_words < 0.6 * len(part)


def _has_both_cases(value: str) -> bool:
    return value.lower() != value != value.upper()


def _has_digit(value: str) -> bool:
    return any(map(str.isdigit, value))
