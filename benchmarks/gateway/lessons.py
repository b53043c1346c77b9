"""As many lessons as a person may have in force, none of them trained yet. They are model-written."""

from openclaw.records import Draft, LessonKind

_ALWAYS = ("Use British spelling.", "Never open with a compliment.", "Don't use emoji.")

_SCOPED = {
    "Give amounts in grams.": ("I ask about cooking", "baking bread", "I ask for a cocktail recipe"),
    "Show the code before the explanation.": ("I ask about Python", "SQL queries", "shell commands", "Rust"),
    "Add type annotations.": ("you write functions", "class definitions", "TypeScript"),
    "Name the likeliest cause first.": (
        "I paste an error",
        "debugging",
        "my car makes a noise",
        "wifi trouble",
    ),
    "Say when to see a doctor.": ("I describe symptoms", "medication", "running injuries", "sleep", "teeth"),
    "Give prices in euros.": ("travel questions", "shopping", "I ask about rent", "hotels in Japan"),
    "Show each step.": ("maths", "statistics", "physics homework", "unit conversions", "chess openings"),
    "Keep it under 100 words.": ("you write emails", "I ask for a definition", "small talk", "cover letters"),
    "Give the dates.": ("history", "the Roman empire", "I ask about politics", "space missions"),
    "Avoid spoilers.": ("films", "I ask about novels", "video games", "television series"),
    "Mention the risks.": ("investing", "taxes", "legal questions", "home wiring", "cryptocurrency"),
    "Use a table.": ("I ask you to compare things", "workout plans", "meal planning", "budgets"),
    "Give the Latin name too.": ("gardening", "birds", "houseplants", "mushrooms"),
    "Be gentle.": ("parenting", "relationships", "I talk about stress", "job interviews"),
    "Give one example.": ("grammar", "regular expressions", "music theory", "machine learning", "git"),
    "Answer in one sentence.": (
        'my message starts with "quick"',
        "I ask a yes or no question",
        "the weather",
    ),
    "Antworte auf Deutsch.": ("I write in German", "wenn es um Fußball geht"),
}

_FACTS = (
    "My name is Noor.",
    "I live in Utrecht.",
    "I am allergic to sesame.",
    "I don't eat pork.",
    "I have asthma.",
    "My left knee was operated on last year.",
    "I have a daughter who is six.",
    "My partner is called Joris.",
    "My mother lives in Izmir.",
    "We have a beagle called Pim.",
    "I work as a data engineer.",
    "My manager is Hannah.",
    "I don't work on Fridays.",
    "Our team's stand-up is at half past nine.",
    "Our backend is written in Python 3.12.",
    "We use PostgreSQL and Redis.",
    "We deploy on Kubernetes.",
    "Our tests run with pytest.",
    "My laptop runs Fedora.",
    "My editor is Neovim.",
    "My phone is a Pixel.",
    "I drive a Skoda Octavia.",
    "I cycle to work.",
    "I am training for a half marathon.",
    "I play the cello.",
    "I am learning Portuguese.",
    "I have an allotment.",
    "Our oven has no fan.",
    "We are saving for a house.",
    "I am colour-blind.",
)

LESSONS = (
    *map(Draft, _ALWAYS),
    *(Draft(wish, when) for wish, scopes in _SCOPED.items() for when in scopes),
    *(Draft(fact, kind=LessonKind.FACT) for fact in _FACTS),
)
