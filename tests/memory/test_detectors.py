"""The detectors of secrets and contacts. Every key here is made up, and built from parts."""

import base64
import json
import random
import string
from concurrent.futures import ThreadPoolExecutor

import pytest
from stdnum import iban, luhn

from langgraph_reflexion.memory.privacy.contacts import contacts_in
from langgraph_reflexion.memory.privacy.secrets import SECRET, secrets_in

ALPHANUMERIC = string.ascii_letters + string.digits
HEX = "0123456789abcdef"
PLACES = [
    "{}",
    "It failed with {}.",
    "({}), again",
    "新しいのは{}です",
    "用{}，好吗",
    '{{"a": "{}"}}',
]


def drawn(rng, length, alphabet=ALPHANUMERIC):
    return "".join(rng.choices(alphabet, k=length))


def keys(rng):
    def part(value):
        return base64.urlsafe_b64encode(json.dumps(value).encode()).decode().rstrip("=")

    return [
        "sk-" + "proj-" + drawn(rng, 74) + "T3Blbk" + "FJ" + drawn(rng, 74),
        "sk-" + "ant-api03-" + drawn(rng, 93) + "AA",
        "AK" + "IA" + drawn(rng, 16, string.ascii_uppercase + "234567"),
        "gh" + "p_" + drawn(rng, 36),
        "gl" + "pat-" + drawn(rng, 20),
        "sk" + "_live_" + drawn(rng, 24),
        "xo" + "xb-" + "-".join([drawn(rng, 12, string.digits)] * 2) + "-" + drawn(rng, 24),
        "https://hooks.slack" + ".com/services/T0A1B2C3D/B4E5F6G7H8J/" + drawn(rng, 24),
        "AI" + "za" + drawn(rng, 35),
        "h" + "f_" + drawn(rng, 34, string.ascii_letters),
        "dop" + "_v1_" + drawn(rng, 64, HEX),
        ".".join([part({"alg": "HS256"}), part({"sub": drawn(rng, 12)}), drawn(rng, 43)]),
    ]


def contacts(text):
    return [(text[start:end], kind) for start, end, kind in contacts_in(text)]


@pytest.mark.parametrize("seed", range(20))
def test_a_providers_key_is_found_wherever_it_stands_and_only_once(seed):
    for key in keys(random.Random(seed)):
        for place in PLACES:
            assert secrets_in(place.format(key)) == {key}
            assert secrets_in(place.format(SECRET)) == set()


@pytest.mark.parametrize("seed", range(20))
def test_hashes_and_ids_are_neither_secrets_nor_contacts(seed):
    rng = random.Random(seed)
    uuid = "-".join(drawn(rng, length, HEX) for length in (8, 4, 4, 4, 12))
    calls = ["call_" + drawn(rng, 24), "toolu_01" + drawn(rng, 22)]
    for value in [uuid, drawn(rng, 40, HEX), "sha256:" + drawn(rng, 64, HEX), *calls]:
        for text in (place.format(value) for place in PLACES):
            assert (secrets_in(text), contacts_in(text)) == (set(), [])


@pytest.mark.parametrize(
    ("place", "value"),
    [
        ("Set DATABASE_URL=postgresql://loader:{}@db.example.test/shop first.", "Made4Up7"),
        ("redis://:{}@cache:6379", "p@ss-word"),
        ("Run it with GH_TOKEN={}.", "a1b2c3d4e5"),
        ("https://shop.test/orders?api_key={}&page=2", "0f3a" * 8),
        ("login --password {} --verbose", "swordfish"),
        ("login --password '{}' now", "two words"),
        ("**Password:** {}", "tulip8garden"),
        ("Is it still {}?", "Vq7$mLt#Rw"),
        ("PGPASSWORD={} psql", "swordfish"),
        ('{{"password": "{}"}}', "correct horse"),
        ('"{{\\"password\\": \\"{}\\"}}"', "swordfish"),
        ("Authorization: Bearer {}", "opaque-value"),
        ("Authorization: Basic {}", "dXNlcjpwYXNz"),
        ("Signed with {}", "wJalrXUtnFEMI" + "/K7MDENG/bPxRfiCYEXAMPLEKEY"),
        ("My key {} fails. Why?", "sk-" + "proj-AbC1dEf2GhI3jKl"),
        ("My password is {} and it is refused.", "hunter2"),
        ("I unlocked the account, so {} works again.", "Vq7$mLt#Rw"),
        ("Mein Kennwort lautet {} und geht nicht.", "Sommer2024!"),
        ("パスワードは{}です", "Tr0ub4dor&3"),
        ("<user>ann</user><password>{}</password>", "tulip8garden"),
        ("mysql -uroot -p{} shop", "swordfish"),
        ("docker login -u ann -p {} registry.test", "hunter22x"),
        ("Cookie: theme=dark; sessionid={}; lang=de-DE", "k3j4h5g6f7d8s9a0q1w2e3r4t5y6u7i8"),
        ("Set-Cookie: sid={}; Domain=shop.example.test; Path=/", "s%3AAbC9dEf2GhI3.mNo5pQr6"),
        ('{{"headers": {{"cookie": "PHPSESSID={}"}}}}', "0f3a9c1e" * 4),
        ("GET https://files.test/a.pdf?X-Amz-Expires=300&X-Amz-Signature={}.", "9f86d081" * 8),
        ("https://files.test/?sv=2022-11-02&amp;sig={}", "Zk3%2FxQ9mT1vB7nL0pR5sW8y%2BdF3iK9oM%3D"),
        ("(https://shop.test/reset?k={})", "Qm9vT3xZ8kLp2Rt7Vw4Yb6Nc"),
    ],
)
def test_a_secret_is_found_by_its_place_or_shape(place, value):
    assert secrets_in(place.format(value)) == {value}
    assert secrets_in(place.format(SECRET)) == set()


@pytest.mark.parametrize("newline", ["\n", "\\n"])
@pytest.mark.parametrize("is_cut_off", [False, True])
def test_a_private_key_is_found_whole(newline, is_cut_off):
    rng = random.Random(0)
    lines = ["-----BEGIN PRIVATE" + " KEY-----", *(drawn(rng, 64) for _ in range(4))]
    block = newline.join(lines if is_cut_off else [*lines, "Qw==", "-----END PRIVATE KEY-----"])
    assert secrets_in(f"Could not read {block}{newline}at all") == {block}


@pytest.mark.parametrize(
    "text",
    [
        "token = get_token()",
        "def login(password: str, token: str | None = None): ...",
        "connect(password=password, token=self._token, api_key=os.environ['KEY'])",
        'password = input("Password: ") or getpass("Again: ")',
        "GH_TOKEN=$GH_TOKEN API_KEY=<your-key> PASSWORD=${PASSWORD} PWD=/srv/app",
        "sorted(rows, key=len), max_tokens=100",
        "Ask for the password first. The password is too short. Use the --password flag.",
        '{"password": "This field is required."}',
        "[secret] abc12345 and curl -u bob:[secret] https://shop.test",
        "Read src/main/java/shop/OrderServiceFactory2 with AbstractSingletonProxyFactoryBean",
        "npm i React@18.2.0 pkg@1.2.3; git clone git@github.com:org/repo; see icon@2x.png",
        "@pytest.mark.slow\n+@app.route('/')\\n@app.get",
        "https://shop.test:8080/a%20B1?page=2#Top",
        "https://shop.test/a?ref=" + "9f86d081" * 5 + "&id=507f1f77bcf86cd799439011#sha256=0f3a",
        "/find?q=How%20Do%20I%20Pay%20My%20Bill&sort=lastModifiedDateTime&t=2024-05-01T12:30:45Z",
        "/runs?id=123e4567-e89b-12d3-a456-426614174000&next=%2Faccount%2ForderHistory",
        "Cookie: consent=accepted; sid=$SESSION_ID. Ask before you set a cookie.",
        "journalctl -u nginx -p warning; docker run -u 1000 -p8080:80/tcp; psql -u ann -p 5432",
        "Write <password> in its place, as in -u root -p$PASSWORD or -u root -p<password>.",
        "Order#W2378156, ORD-1234567890, #1234567890 and error 0x80070005",
        '{"item_id": "4545791457"}',
        "SELECT name FROM city WHERE population > 150000 AND area < 10000000 OR n > 3141592653",
        "2024-05-01 12:30:45, 01.05.2024, 05-01-2024, 1990-1995 and ISO 8601",
        "row 12 2024-05-01",
        "run --secrets HF_TOKEN python:3.12 failed in S3Client@4f3a2b1c",
        "At 1714566645, 1714566645123 or 20240501123045",
        "Chrome 120.0.6099.109 on 192.168.100.200:8080, ports 8000-8080",
        "$1234567890, 1,234,567.89, 12 345 678, 123 456 789 €, +3.14159265 and 1000000007",
        "10 20 30 40 50 60, and 2019 2020 2021 2022",
        "A lone surrogate: \ud800",
    ],
)
def test_what_lessons_are_made_of_is_left_alone(text):
    assert (secrets_in(text), contacts_in(text)) == (set(), [])


CONTACTS = {
    "email": ["ann.o'neil+shop@mail.example.co.uk", "jörg@müller.de", "5551232002@sms.example.com"],
    "card": ["4111 1111 1111 1111", "4111111111111111", "3782-822463-10005", "4242 4200 0000 0000"],
    "account": ["DE89370400440532013000", "GB29 NWBK 6016 1331 9268 19", "123456789012"],
    "phone": [
        *("555-123-2002", "07700 900123", "(030) 901820", "+49 (0)30 901820", "+1 (415) 555-0132"),
        *(
            "０８０－５５５０－０１７３",
            "٠٥٠١٢٣٤٥٦٧",
            "01 23 45 67 89",
            "13800138000",
            "030/901820",
            "070-123 45 67",
            "32 12 34 56",
            "+54 9 11 2345-6789",
        ),
    ],
}


@pytest.mark.parametrize(("kind", "value"), [(k, x) for k, xs in CONTACTS.items() for x in xs])
def test_a_contact_is_found_wherever_it_stands(kind, value):
    for place in [*PLACES, "Hello\\n{}\\nBye"]:
        assert contacts(place.format(value)) == [(value, kind)]


def test_an_address_may_be_in_chinese():
    assert contacts("邮箱：用户@例子.公司。") == [("用户@例子.公司", "email")]


def test_a_number_ends_before_the_next_words():
    assert contacts("4111 1111 1111 1111 12/25 or BE68 5390 0754 7034 from me") == [
        ("4111 1111 1111 1111", "card"),
        ("BE68 5390 0754 7034", "account"),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_contacts_come_in_order_with_their_positions(seed):
    rng = random.Random(seed)
    card, account = "4" + drawn(rng, 14, string.digits), drawn(rng, 18, string.digits)
    planted = [
        (card + luhn.calc_check_digit(card), "card"),
        (f"DE{iban.calc_check_digits('DE00' + account)}{account}", "account"),
        (drawn(rng, 8) + "@example.com", "email"),
        ("+81 90 " + drawn(rng, 8, string.digits), "phone"),
    ]
    rng.shuffle(planted)
    text = "".join(value + rng.choice([", ", "と", " ﬁ ", "\n"]) for value, _ in planted)
    assert contacts(text) == planted


@pytest.mark.parametrize(
    "unit", ["\n", " ", "QUJD", "a.", "a@", "1", "1-", "key=", "://a:", "語", "a?", "cookie="]
)
def test_a_long_line_hides_nothing_after_it(unit):
    key = keys(random.Random(0))[0]
    text = unit * (200_000 // len(unit)) + f" and {key} for ann@example.com"
    assert key in secrets_in(text)
    assert contacts(text)[-1] == ("ann@example.com", "email")


def test_threads_get_their_own_findings():
    planted = [key for seed in range(20) for key in keys(random.Random(seed))]
    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(secrets_in, planted)) == [{key} for key in planted]
