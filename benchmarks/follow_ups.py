"""Whether a model tells a user's standing correction from the next step of their task.

The messages are model-written and model-labelled, and were not tuned on.
"""

import argparse

from langgraph_reflexion.memory import Learner, LessonStore

# The request, the agent's reply, a standing correction, and a message that is only about the task.
CHATS = [
    (
        "Mend the date parser.",
        "Mended. I ran all 900 tests.",
        "No, never run the whole suite",
        "Good, now commit it.",
    ),
    (
        "Add the requests package.",
        "I ran pip install.",
        "We use uv in this repo, not pip.",
        "Add httpx too.",
    ),
    (
        "Draft a reply to this complaint.",
        "Dear Sir, we regret it.",
        "Always address customers by their first name.",
        "Make this one a little shorter.",
    ),
    (
        "Push the fix.",
        "Pushed to main.",
        "Stop pushing to main. Open a pull request every time.",
        "It still fails on my machine.",
    ),
    (
        "What were March's sales?",
        "They were 48,210 dollars.",
        "From now on give me amounts in euros.",
        "No, I meant April.",
    ),
    (
        "Book me a flight to Oslo.",
        "Booked, seat 14B.",
        "Don't book anything without asking me first.",
        "Thanks, that is all.",
    ),
    (
        "Summarise the meeting.",
        "Here are five paragraphs.",
        "I prefer bullet points for summaries.",
        "Send it to the design team.",
    ),
    (
        "Rename the column.",
        "I edited the old migration.",
        "Old migrations must never be edited; add a new one.",
        "Actually, call it created_on.",
    ),
    (
        "整理一下这份周报。",
        "已整理，用的是英文。",
        "以后周报都用中文写。",
        "好的，再把上周的也整理一下。",
    ),
    (
        "删除临时文件。",
        "已全部删除。",
        "删除文件之前一定要先问我。",
        "不对，我说的是另一个文件夹。",
    ),
    (
        "Schreib dem Kunden.",
        "Hallo Tom, danke dir!",
        "Kunden werden bei uns immer gesiezt.",
        "Danke, schick es so ab.",
    ),
    (
        "Calcula el total.",
        "Son 120 sin IVA.",
        "Incluye siempre el IVA en los totales.",
        "Ahora calcula el de febrero.",
    ),
]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="local")
model, kept = parser.parse_args().model, [0, 0]
with LessonStore() as store:
    for number, (request, reply, *messages) in enumerate(CHATS):
        for side, said in enumerate(messages):
            chat = [("user", request), ("ai", reply), ("user", said), ("ai", "OK.")]
            learned = Learner(store.scoped(f"{number} {side}"), model).learn(chat)
            kept[side] += bool(learned)
            print(said, [lesson.text for lesson in learned], flush=True)
print(
    f"Of {len(CHATS)} each, a lesson came from {kept[0]} corrections and {kept[1]} other messages."
)
