"""Which turn is the request and where the closing begins, in any language."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

from langgraph_reflexion.core.conversation import closing_place, request_of
from langgraph_reflexion.core.trace import trace_of_messages

TOOL = "(a tool runs)"
CALL = [
    AIMessage("", tool_calls=[{"id": "a", "name": "f", "args": {}}]),
    ToolMessage("Ok", tool_call_id="a"),
]


def chat(*turns):
    """The user and the agent take turns, and the user begins."""
    messages = []
    for text in turns:
        is_users = not messages or messages[-1].type == "ai"
        messages += CALL if text == TOOL else [(HumanMessage if is_users else AIMessage)(text)]
    return messages


@pytest.mark.parametrize(
    "turns",
    [
        ("Ich möchte meine Bestellung stornieren.", "Soll ich das jetzt tun?", "Ja, bitte."),
        ("Upgrade my seat.", TOOL, "Please confirm.", "Yes, please upgrade my seat."),
        ("我想退掉这双鞋。", "现在为您办理退货吗？", "好的"),
        ("ฉันต้องการยกเลิกคำสั่งซื้อ", "ยกเลิกตอนนี้เลยไหมคะ", "ใช่ครับ"),
        ("أين طردي؟", "ما رقم الطلب؟", "رقم الطلب هو ٥٥١٢"),
        ("Где моя посылка?", "Назовите номер заказа.", "Номер заказа 7741"),
        ("Reset my password", "What is your email?", "annabel_lee_smith@example.com"),
        ("Recommend a laptop.", "What is it for?", "Mostly photo editing and some gaming"),
        ("Refund", "Which order do you mean?", "The order you sent"),
        ("Wie gebe ich die Schuhe zurück?", "Schicken Sie sie an uns.", "Vielen Dank!"),
        ("靴を返品したいです。", "倉庫へお送りください。", "ありがとうございました。"),
        ("서울을 소개해 줘.", "서울은 한국의 수도입니다.", "더 짧게."),
    ],
)
def test_agreement_answers_and_reactions_belong_to_the_request(turns):
    assert request_of(chat(*turns)) == turns[0]


@pytest.mark.parametrize(
    "turns",
    [
        ("متى تفتحون؟", "في التاسعة.", "أين المتجر؟"),
        ("¿A qué hora abren?", "A las nueve.", "¿Dónde están"),
        ("你们几点开门？", "九点。", "帮我写一首关于春天的诗。"),
        ("Переведи слово собака", "Dog.", "Переведи слово кошка"),
        ("Cancel order 77.", TOOL, "Cancelled. Anything else?", "Refund order 91."),
        ("Hola", "¡Hola! ¿En qué puedo ayudarle?", "Quiero devolver una camisa."),
        ("你好", "你好！有什么可以帮您？", "我要修改收货地址。"),
    ],
)
def test_a_new_request_or_one_after_a_greeting_stands_alone(turns):
    assert request_of(chat(*turns)) == turns[-1]


def test_a_whole_chat_is_filed_under_its_first_request():
    turns = ("Hallo", "Was kann ich tun?", "Wann öffnen Sie heute?", "Um neun.", "Und morgen?")
    assert request_of(chat(*turns), whole=True) == turns[2]


@pytest.mark.parametrize(
    ("served", "closing"),
    [
        (("Livrez-vous le samedi ?", "Oui, le matin."), ("Merci beaucoup !", "Avec plaisir !")),
        (("दुकान कब खुलती है?", "नौ बजे।"), ("बहुत धन्यवाद!", "आपका स्वागत है!")),
        (("运费多少？", "免运费。"), ("谢谢！", "不客气！", "再见！", "祝您愉快！")),
        (
            ("Stornieren Sie Bestellung 5.", TOOL, "Erledigt. Sonst noch etwas?"),
            ("Nein, das war alles. Vielen Dank für Ihre Hilfe.", "Sehr gern! Schönen Tag noch!"),
        ),
    ],
)
def test_an_exchange_of_good_wishes_closes_a_chat(served, closing):
    messages = chat(*served, *closing)
    assert closing_place(messages) == len(chat(*served))
    assert trace_of_messages(messages)["task"] == served[0]


def test_a_last_word_with_no_reply_is_left_out_unless_it_asks():
    served = ("Kaçta açılıyorsunuz?", "Dokuzda.")
    assert trace_of_messages(chat(*served, "Teşekkürler."))["answer"] == "Dokuzda."
    assert closing_place(chat(*served, "Otopark var mı?")) == 3


@pytest.mark.parametrize(
    "turns",
    [
        ("Write a slogan!", "Fresh every day!"),
        ("When do you open?", "At nine.", "In French.", "À neuf heures."),
        ("When do you open?", "At nine.", "Translate cat", "Chat."),
        ("When do you open?", "At nine.", "Write a slogan.", "Fresh every day!"),
        ("When do you open?", "At nine.", "A joke!", "I was a banker, but I lost interest!"),
        ("Count my orders.", TOOL, "Eight.", "Wrong, it is ten.", "Sorry! It is ten!"),
        ("Zähl meine Bestellungen.", TOOL, "Acht.", "Falsch!", "Stimmt! 10!"),
        ("Felicita a Ana.", "Feliz cumpleaños, Ana.", "¡Más alegre!", "¡Feliz cumpleaños!"),
        ("Greet my team.", "Shall I be casual?", "Yes!", "Hey folks!"),
        ("帮我取消订单。", TOOL, "确定吗？", "确定！", TOOL, "好了！"),
    ],
)
def test_a_turn_that_may_ask_for_work_is_no_closing(turns):
    messages = chat(*turns)
    assert closing_place(messages) == len(messages)
