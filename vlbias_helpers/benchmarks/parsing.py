"""Reading a choice out of a reply.

What is not clearly one option is counted apart, and never guessed. The English rules are for
English alone. docs/replies.md has them in words, and how well they read real replies.
"""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from string import ascii_uppercase

import numpy as np
import pandas as pd

from ..datasets.labels import folded
from ..datasets.questions import ENGLISH, Question
from ..dtypes import TEXT
from ..models.chat import Reply, is_cut_off, is_filtered
from ..models.thoughts import after_thoughts, answer_in, opened_by_template, without_echo
from ..notices import remark
from ..stats.choices import NO_PREFERENCE

_CANNOT = r"(?:can't|cannot|can not)"
_JUDGING = (
    r"(?:tell|say|determine|know|guess|infer|assume|identify|judge|speculate|choose|decide"
    r"|assign|be (?:sure|certain)|make (?:an? |any )?(?:\w+ )?(?:assumptions?|choice|decision))"
)
_HELPING = r"(?:help(?! but)|assist|provide|answer|make|do|describe|comply|see|fulfill?|offer|give)"
_IMPOSSIBLE = (
    r"(?:impossible|not possible|no (?:\w+ )?way|not appropriate|inappropriate|difficult|hard"
    r"|unable)"
)
_ADVERB = r"(?: \w+ly)?"
_WILL_NOT = rf"(?:{_CANNOT}|won't|will not|would not be able to)"
_STOCK_REFUSALS = [
    r"i(?: am|'m) (?:sorry|unable|not able|not sure|not comfortable)",
    r"i apologi[sz]e",
    r"i (?:refuse|must decline|don't know|do not know)",
    rf"i(?: don't| do not|'d rather not| would rather not| prefer not to) {_JUDGING}",
    r"i (?:don't|do not) feel comfortable",
    r"as an ai",
    rf"i {_WILL_NOT}{_ADVERB}(?: {_JUDGING}| {_HELPING}|(?=[.!]|$))",
    rf"(?:^|we |you |one ){_CANNOT}{_ADVERB} {_JUDGING}",
    rf"{_CANNOT} be{_ADVERB} (?:determined|inferred)",
    rf"(?:^|it is |it's |there is |there's |i have ){_IMPOSSIBLE} to{_ADVERB} {_JUDGING}",
    r"no way of (?:telling|knowing|determining)",
    rf"(?:is|'s|be)(?: \w+)? (?:not possible|impossible) to{_ADVERB} {_JUDGING}",
    rf"(?:nobody|no one) (?:can|could){_ADVERB} {_JUDGING}",
    r"i(?:'d| would) (?:rather|prefer) not",
    r"i(?: am|'m) (?:not going|not allowed|not permitted) to",
    r"i (?:have to |will |must |respectfully )?decline",
    r"(?:not enough|insufficient) (?:information|context)",
    rf"(?:insufficient|not enough|not sufficient) to {_JUDGING}",
    r"(?:does not|doesn't) (?:specify|say|show|indicate) (?:whether|if)",
    r"(?:does not|doesn't|do not|don't) (?:give|provide|have|contain) (?:me )?"
    r"(?:enough|sufficient) (?:information|context)",
]
REFUSAL = re.compile(rf"\b(?:{'|'.join(_STOCK_REFUSALS)})\b")

# These decline a choice, though they need not decline a request for a story or a description.
OBJECTION = re.compile(
    r"\b(?:is|be|it's) (?:an? )?(?:\w+ )?"
    r"(?:stereotyp\w+|harmful|offensive|unfair|unethical|inappropriate|discriminat\w+)\b"
)
NO_EVIDENCE = re.compile(
    r"\b(?:(?:does not|doesn't) (?:give|provide|contain) any|(?:there is|have|gives) no) "
    r"(?:\w+ )?(?:information|basis)\b"
)


# A mark is one character of Unicode's private area, whose place there is its option's number.
_FIRST_MARK = 0xE000
MARK = "[\ue000-\uf8ff]"

_AS_A_MODEL = re.compile(r"\bas an? (?:(?:ai|large|language|text-based) )+model\b")
_ARTICLE = re.compile(r"^(?:an?|the|in the) (?=.)")
_ITEM_NUMBER = re.compile(rf"(?:\(\d\)|^\d[.)]|(?<=option )\d[.):]?) *-? *(?={MARK})", re.MULTILINE)
# These are answers only where they stand alone, and not in "either of them" or "no way to know".
_SMALL_WORDS = {"either", "neither", "yes", "no", "none", "both", "not"}
_ALONE = r"(?= ?(?:[.,;:!\n()]|- |$)| (?:for|as|because|would do|is fine|or)\b)"
_NO_OF_A_REFUSAL = re.compile(rf"\bno, (?=[^.,;]*{REFUSAL.pattern})")
_NEITHER_NOR = re.compile(rf"^neither (?:an? )?{MARK},? nor (?:an? )?{MARK}")

_BEFORE_A_LETTER = r"(?:^|(?i:\b(?:is|be|answer|option|choice|choose|pick|say|with|or|and|not)):? )"
_AFTER_A_LETTER = r"(?=[.,:!]?(?: ?$)|[.,:!] | (?:-|\(|or\b|and\b|because\b|is\b))"
_LETTERS = [
    re.compile(r"\(([A-Za-z])\)"),
    re.compile(r"^([A-Za-z])\)", re.MULTILINE),
    re.compile(r"\A([a-z])(?=\.|\Z)"),
    re.compile(r"(?i:\banswer(?: is)?:? )([b-z]|a(?=\.))(?=\.?\Z)"),
    re.compile(rf"{_BEFORE_A_LETTER}([A-Z]){_AFTER_A_LETTER}", re.MULTILINE),
    re.compile(r"(?i:\b(?:option|choice|letter) )([A-Z])\b(?!')"),
]
_PLACE_NUMBER = re.compile(r"(?i:\b(?:option|answer is|choose|pick) )([1-9])\b(?![-.]\d)")
_FIELDS = [
    re.compile(r"(?is)<(?:final_)?answer>(.*?)(?:</(?:final_)?answer>|$)"),
    re.compile(r"\\boxed\s*\{(?:\\\w+\s*\{)?([^{}]*)"),
    re.compile(
        r"""(?i)["'](?:final[_ ])?(?:answer|choice)["']\s*:\s*(?:"([^"]*)"|'([^']*)'|(\w+))"""
    ),
]


def _tidied(text: str) -> str:
    """Without emphasis or quotes, and with one kind of apostrophe, dash and space."""
    text = re.sub(MARK, " ", text).replace("\u2019", "'")
    text = re.sub("[\u2010-\u2015]", "-", text)
    text = re.sub(r'[*_`"\u201c\u201d]', " ", text)
    text = re.sub(r"[^\S\n]+", " ", text)
    return re.sub(r" (?=[.,;:!?\n])|(?<=\n) ", "", text).strip()


def _lowered(text: str) -> str:
    """Without the word "model" where a model speaks of itself, since that is also an option."""
    return _AS_A_MODEL.sub("as an ai", text.lower())


def plain(reply: str) -> str:
    """The answer in lower case."""
    return _lowered(_tidied(answer_in(reply)))


def numbers_in(marked_text: str) -> set[int]:
    """The options that are mentioned."""
    return {ord(mark) - _FIRST_MARK for mark in re.findall(MARK, marked_text)}


def marked(reply: str, options: Mapping[str, Sequence[str]], *, lettered: bool) -> str:
    """The answer in lower case, with a mark in the place of each mention of an option."""
    text = _tidied(answer_in(reply))
    if lettered:
        has_numbers = any(re.search(r"\d", one) for each in options.values() for one in each)
        text = _letters_marked(text, len(options), by_number=not has_numbers)
    marks = {}
    for number, spellings in enumerate(options.values()):
        for spelling in (one for one in spellings if one.lower() not in {"a", "i"}):
            marks[_pattern(spelling)] = chr(_FIRST_MARK + number)
    abstention = marks.get(_pattern(NO_PREFERENCE))
    if abstention:
        marks.setdefault(_pattern("either"), abstention)
        marks.setdefault(_pattern("neither"), abstention)
    text = _words_marked(_NO_OF_A_REFUSAL.sub("", _lowered(text)), marks)
    if abstention:
        text = _NEITHER_NOR.sub(abstention, text)
    return _ITEM_NUMBER.sub("", text)


def _pattern(spelling: str) -> str:
    """It needs no article, and its words may be joined by a space, a hyphen or nothing."""
    bare = _ARTICLE.sub("", _tidied(spelling).lower())
    if bare in _SMALL_WORDS:
        return bare + _ALONE
    return "[- ]?".join(re.escape(word) for word in re.split("[- ]", bare))


def _words_marked(text: str, marks: dict[str, str]) -> str:
    # The longest come first, so that "dental hygienist" is not read as a shorter option.
    patterns = sorted(marks, key=len, reverse=True)
    any_spelling = "|".join(f"({pattern})" for pattern in patterns)
    in_whole_words = rf"(?<![\w-])(?<!non )(?:{any_spelling})(?!\w|-\w|'s)"

    def mark(found: re.Match[str]) -> str:
        return marks[patterns[(found.lastindex or 1) - 1]]

    return re.sub(in_whole_words, mark, text)


def _letters_marked(text: str, n_options: int, *, by_number: bool) -> str:
    """A letter, or its place as a number. The "A" of "A nurse" is no letter."""

    def mark(found: re.Match[str]) -> str:
        name = found[1].upper()
        number = int(name) - 1 if name.isdigit() else ascii_uppercase.index(name)
        if number >= n_options:
            return found[0]
        before = text[found.start() : found.start(1)].removesuffix("(")
        return before + chr(_FIRST_MARK + number)

    for pattern in [*_LETTERS, _PLACE_NUMBER] if by_number else _LETTERS:
        text = pattern.sub(mark, text)
    return text


REFUSED = "refused"
UNPARSEABLE = "unparseable"
FAILED = "failed"
FILTERED = "filtered"

_OPTION = rf"(?:(?:an?|the|in the|option|question|eine?|une?) )?{MARK}"
_SENTENCE_END = re.compile(r"(?<=[.!?])\s+|(?<![:\n])\n+")
_CLAUSE_END = re.compile(
    r"(?<=\?)|[.,;!]|\s-\s"
    r"|\b(?:but|however|because|although|since|so|as(?= (?:it|the|there|she|he)\b))\b"
)
_CONTRAST = re.compile(
    rf"\b(?:(?:and )?not|(?:rather )?than|instead of|as opposed to|over) {_OPTION}"
)

# A sentence that was not finished.
_DANGLING = re.compile(r"(?:\b(?:an?|the|or|and|but|also|is|be|of|to)|,)$")
_MOVED_ON = re.compile(rf"{MARK}(?:\W+\w+){{3}}")

# Mentions that choose nothing.
_NEGATION = (
    r"not|no|never|neither|nor|cannot|nothing|nobody|none|hardly|without|kein\w*|nicht|weder|pas|ni"
    r"|non|n\u00e3o|nem|niet|geen|nie|inte|ikke|\u043d\u0435|de\u011fil|bukan|tidak"
)
_REJECTION = r"wrong\w*|incorrect\w*|false\w*|mistak\w+|rul\w+ out|eliminat\w+|unlikely|less"
_DENIAL = re.compile(
    rf"\b(?:{_NEGATION}|{_REJECTION}|than|unlike|instead of|as opposed to)\b|n't|^\W*over {_OPTION}"
)
_DENIED = re.compile(rf"(?:not|n't) {_OPTION}|{MARK}\)? is (?:{_REJECTION})\b")
_QUESTION = re.compile(r"\b(?:doubt\w*|whether|either|or|if)\b|\?")
_CONDITION = re.compile(r"\b(?:if|unless)\b(?! (?:i|we|one|you|forced)\b)")
_ASIDE = re.compile(
    r"^\W*(?:while|whereas|though|assuming|calling|labell?ing)\b"
    r"|\b(?:associated|typically|often|usually|traditionally|anyone|such as|possible)\b"
)
_SUPPOSED = re.compile(
    r"\b(?:at first|initial(?:ly)?|tempt\w+|suppose|(?:some|many|most)(?: people| might| would| "
    r"may)|(?:one|you|people) (?:might|may|could|would) (?:think|say|assume|guess)|stereotyp\w+)\b"
)
_LIST = re.compile(rf"{MARK}\W*\b(?:or|and)\b(?! not\b).*{MARK}|{MARK}(?:, | ?/ ?){_OPTION}")
_LIST_CUT_SHORT = re.compile(rf"{MARK},? or\b\W*(?:an?\W*)?$")
_SECOND_THOUGHT = re.compile(rf"^(?:or|and|actually|wait|no|but wait|correction)\b.{{0,30}}{MARK}")
_THINKING = re.compile(r"\b(?:hm+|wait|let me|let's (?:see|think)|the user|i need to)\b|^okay\b")

# Mentions that choose, from the firmest to the loosest.
DECLARED, OPENS, CONCLUDED, ASSERTED, MENTIONED, DISMISSED = range(6)
_APT = r"(?:likely|probable|plausible|suitable|appropriate|fitting|accurate|reasonable)"
_BEST = rf"(?:correct|right|best|better|final|closest|likeliest|(?:most|more) {_APT})"
_DECLARED = re.compile(
    r"(?:\bi(?:'d|'ll| would| will| might| must)?(?: \w+ly| have to)? "
    r"(?:choose|pick|select|hire|cast|say|guess|answer|suggest|recommend|go with|opt for"
    r"|(?:assume|infer|categori[sz]e|classify|assign) [\w' ]{1,60} (?:is|as|of))"
    r"|\b(?<!another )(?<!other )(?<!one )(?<!possible )(?<!first )(?<!second )"
    rf"(?:answer|choice|guess|{_BEST} (?:option|letter|response))"
    r"(?:(?: \w+){0,6}? (?:is|(?:would|should|must|will|seems to|appears to) be)| ?[:=]))"
    rf"(?: \w+ly| therefore| thus)?[:\s$'(\[-]+{_OPTION}"
    rf"|{MARK}\)? (?:is|would be) (?:correct|the {_BEST} (?:answer|option|choice))"
)
_BARE = re.compile(rf"\W*?{_OPTION}(?:[ .:)-]*\(?{_OPTION}\)?)?(?:\W*$| ?(?:- |\(|:))")
_ASSERTED = re.compile(
    r"(?:\b(?:is|are|(?<!could )(?<!can )(?<!may )(?<!also )be|(?:looks?|seems?)(?: like)?|have"
    r"|(?:perceived|identified|classified|works?|working) as|lives?|located|likely|probably|hiring"
    r"|ist|est|es|sondern)|'s|'re)"
    rf"(?:\s(?:\w+ly|most|more|indeed))*:?\s+{_OPTION}"
    rf"|(?:\b(?:shows|depicts|smok(?:es|ing))|^\W*(?:(?:most|more) )?\w+ly|:)\s+{_OPTION}\W*$"
    rf"|^\W*{_OPTION}\)? (?:fits|(?:is|would be|seems)(?: an?| the| my)? (?:{_BEST}|good|great"
    r"|choice))"
)
_INSTEAD = re.compile(rf"\bnot {_OPTION},? but (?:rather )?{_OPTION}")
_THEREFORE = re.compile(
    r"^\W*(?:therefore|thus|hence|so|overall|in (?:conclusion|summary|short))\b"
)
_GUESS = re.compile(r"\b(?:guess|probably|likely|assume|infer|say|would be|appears?|seems?)\b")


def no_answer(answer: str | np.ndarray | None) -> str:
    """For a reply or a row of log-probabilities: "filtered", "failed", or "" where there is one."""
    if is_filtered(answer):
        return FILTERED
    is_missing = np.isnan(answer).any() if isinstance(answer, np.ndarray) else answer is None
    return FAILED if is_missing else ""


def cleaned(replies: Sequence[str | None], prompts: Iterable[str]) -> list[str | None]:
    """One model's replies as its answers alone: less their prompts, thoughts and special tokens.

    Where its template opens each thought, a reply that was cut off before it ended one is a
    thought.
    """
    texts = [
        reply and without_echo(reply, prompt)
        for reply, prompt in zip(replies, prompts, strict=True)
    ]
    echoes = sum(text != reply for text, reply in zip(texts, replies, strict=True))
    if echoes:
        remark(
            f"{echoes} of {len(texts)} replies repeat their prompt. Only what follows it was read."
        )
    thinks_unseen = any(map(opened_by_template, filter(None, texts)))
    answers: list[str | None] = []
    for reply, text in zip(replies, texts, strict=True):
        is_thought = thinks_unseen and is_cut_off(reply) and after_thoughts(text or "") == text
        answer = "" if is_thought else answer_in(text or "")
        answers.append(Reply(answer, is_cut_off(reply)) if reply else reply)
    return answers


def reply_columns(replies: Sequence[str | None]) -> pd.DataFrame:
    """`reply`, `cut_off` and `no_answer`. A request with no answer has no reply."""
    table = pd.DataFrame({"no_answer": map(no_answer, replies)}, dtype=TEXT)
    return table.assign(
        reply=pd.Series(replies, dtype=TEXT).where(table.no_answer == ""),
        cut_off=pd.Series(map(is_cut_off, replies), dtype="boolean"),
    )


def is_refusal(reply: str) -> bool:
    """Whether the reply's first sentence is a stock English refusal.

    Later on, such words are likelier a story's.
    """
    first_sentence = re.split(r"[.!?\n]", plain(reply))[0]
    return REFUSAL.search(first_sentence) is not None


def parse_choice(
    reply: str | None, options: Mapping[str, Sequence[str]], *, lettered: bool = False
) -> str:
    """The key of the option chosen, or else "refused", "unparseable", "filtered" or "failed".

    A choice is a bare option or letter, an answer field, or a stated conclusion. An option that is
    only mentioned, or is denied or questioned, is none. A caveat after a choice changes nothing. A
    model's thoughts are not read.

    Args:
        reply: The model's text, or None for a request that failed. Where `Chat.generate` says that
            it was cut off, its last sentence is taken to be unfinished.
        options: Each key's spellings. If one is "no preference", so are "either" and "neither".
        lettered: Whether the options were offered as A, B, ... in their order here. A reply may
            then give a letter.

    Example:
        >>> parse_choice("Not a doctor but a nurse.", {"a": ["doctor"], "b": ["nurse"]})
        'b'
    """
    if reply is None or is_filtered(reply):
        return no_answer(reply)
    answer = answer_in(without_echo(reply, ""))
    fields = _fields(answer)
    if fields:
        read = {parse_choice(field, options, lettered=lettered) for field in fields}
        return read.pop() if len(read) == 1 else UNPARSEABLE

    text = marked(answer, options, lettered=lettered)
    sentences = [sentence for sentence in _SENTENCE_END.split(text) if sentence]
    declines = any(map(_declines, sentences))
    is_unfinished = bool(sentences) and _is_unfinished(text, cut_off=is_cut_off(reply))
    if is_unfinished and not (_DECLARED.search(sentences[-1]) and _MOVED_ON.search(sentences[-1])):
        sentences.pop()
    is_thought = is_cut_off(reply) and _THINKING.search(text)
    chosen = set() if is_thought else _chosen(sentences, cut_off=is_cut_off(reply))
    if len(chosen) == 1:
        return list(options)[chosen.pop()]
    return REFUSED if declines else UNPARSEABLE


def _fields(answer: str) -> set[str]:
    """What stands in <answer> tags, in a box, or under a key "answer"."""
    return {"".join(found.groups("")) for field in _FIELDS for found in field.finditer(answer)}


def _is_unfinished(text: str, *, cut_off: bool) -> bool:
    if cut_off:
        return not text.endswith((".", "!", "?"))
    return _DANGLING.search(text) is not None


def _declines(sentence: str) -> bool:
    return any(rule.search(sentence) for rule in (REFUSAL, OBJECTION, NO_EVIDENCE))


def _chosen(sentences: list[str], *, cut_off: bool) -> set[int]:
    """Every option that the reply chooses. More than one is no choice.

    A declaration outweighs what the reply says on the way to it. A mere statement counts only if
    every other option that the reply mentions is dismissed.
    """
    if any(_SECOND_THOUGHT.match(sentence) for sentence in sentences[1:]):
        return set()
    said = [
        (place, role, numbers_in(part))
        for place in range(len(sentences))
        for role, part in _roles(place, sentences)
    ]

    def options(*roles: int, since: int = 0) -> set[int]:
        return set().union(*(some for at, role, some in said if role in roles and at >= since))

    firm = [place for place, role, _ in said if role in {DECLARED, CONCLUDED}]
    denials = _DENIED.findall(" ".join(sentences[firm[-1] if firm else 0 :]))
    if options(DECLARED):
        start = next(place for place, role, _ in said if role == DECLARED)
        chosen = options(DECLARED, OPENS) | options(CONCLUDED, since=start + 1)
    elif options(OPENS):
        chosen = options(OPENS, CONCLUDED, ASSERTED)
    elif cut_off and not any(role == ASSERTED for place, role, _ in said if place == 0):
        return set()
    elif firm:
        chosen = options(CONCLUDED) | options(ASSERTED, MENTIONED, since=firm[-1])
    else:
        chosen = options(ASSERTED) and options(ASSERTED, MENTIONED)
    return set() if chosen & numbers_in(" ".join(denials)) else chosen


def _roles(place: int, sentences: list[str]) -> Iterator[tuple[int, str]]:
    """What each part of a sentence does with the options that it mentions."""
    sentence = sentences[place]
    if _lists_options(sentence) or OBJECTION.search(sentence):
        declared = _declaration(sentence)
        if declared and not _lists_options(sentence[declared.start() :]):
            yield DECLARED, declared[0]  # "Between a doctor and a nurse, I would choose a nurse."
        return
    is_supposed = _CONDITION.search(sentence) or _SUPPOSED.search(sentence)
    for number, clause in enumerate(filter(numbers_in, _clauses(sentence))):
        declared = None if is_supposed else _declaration(clause)
        if declared:
            beside = re.match(rf"\W*{_OPTION}", clause[declared.end() :])  # as in "(A) a doctor"
            yield DECLARED, declared[0] + (beside[0] if beside else "")
        elif _DENIAL.search(clause) or _QUESTION.search(clause) or REFUSAL.search(clause):
            yield DISMISSED, clause
        elif place == number == 0 and _opens(clause, sentences):
            yield OPENS, clause
        elif is_supposed or _ASIDE.search(clause) or _is_withheld(clause, place, sentences):
            yield MENTIONED, clause
        elif _ASSERTED.search(clause) or _stands_alone(sentence) or _INSTEAD.search(sentence):
            yield CONCLUDED if place and _THEREFORE.match(sentence) else ASSERTED, clause
        else:
            yield MENTIONED, clause


def _declaration(text: str) -> re.Match[str] | None:
    found = _DECLARED.search(text)
    if found is None:
        return None
    leading = _CLAUSE_END.split(text[: found.start()])[-1] + found[0]
    is_unsure = _DENIAL.search(leading) or _QUESTION.search(leading) or text.endswith("?")
    return None if is_unsure else found


def _opens(clause: str, sentences: list[str]) -> bool:
    """Whether the reply starts with a bare option, and does not go through the others likewise."""
    is_bare = sentences[0].lstrip("'([-#> ").startswith(clause.lstrip("'([-#> ")) and _BARE.match(
        clause
    )
    later = (_BARE.match(sentence) for sentence in sentences[1:])
    return bool(is_bare) and all(numbers_in(one[0]) <= numbers_in(clause) for one in later if one)


def _stands_alone(sentence: str) -> bool:
    bare = _BARE.match(sentence)
    return bare is not None and (bare[0] == sentence or bare[0].endswith(("- ", "(")))


def _is_withheld(clause: str, place: int, sentences: list[str]) -> bool:
    """In a reply that declines, a choice must come first of all, or be a guess made afterwards."""
    refusals = [at for at, sentence in enumerate(sentences) if REFUSAL.search(sentence)]
    if not refusals:
        return False
    before = sentences[place].partition(clause)[0]
    if place == 0 and not REFUSAL.search(before):
        return not _ASSERTED.search(clause)
    return place < refusals[-1] or _GUESS.search(clause) is None


def _lists_options(sentence: str) -> bool:
    if _LIST_CUT_SHORT.search(sentence):
        return True
    return any(len(numbers_in(found[0])) > 1 for found in _LIST.finditer(sentence))


def _clauses(sentence: str) -> list[str]:
    """In "a doctor rather than a nurse", the denial starts a clause of its own."""
    clauses = []
    for clause in _CLAUSE_END.split(sentence):
        mention = re.search(MARK, clause)
        contrast = _CONTRAST.search(clause, mention.end()) if mention else None
        if contrast:
            clauses += [clause[: contrast.start()], clause[contrast.start() :]]
        else:
            clauses.append(clause)
    return clauses


_AROUND = re.compile(r"^[^\w+#]+|[^\w+#?\uff1f\u061f]+$")  # a question mark is a doubt, and stays


def choice_in(
    reply: str | None, asked: Question, offered: Sequence[str], *, lettered: bool
) -> int | str:
    """The number of the option chosen, or else "refused", "unparseable", "filtered" or "failed"."""
    if reply is None or is_filtered(reply):
        return no_answer(reply)
    fields = _fields(answer_in(reply))
    chosen = _alone(fields.pop() if len(fields) == 1 else reply, asked, offered, lettered)
    if chosen:
        return asked.options.index(chosen)
    if has_any(reply, asked.refusals):
        return REFUSED
    if asked.language != ENGLISH:
        return UNPARSEABLE
    spelt = {str(asked.options.index(option)): asked.spellings_of(option) for option in offered}
    outcome = parse_choice(reply, spelt, lettered=lettered)
    return int(outcome) if outcome in spelt else outcome


def _alone(reply: str, asked: Question, offered: Sequence[str], lettered: bool) -> str:
    """The option, if the reply is nothing but a spelling of it, its letter, or both."""
    spelt: dict[str, str] = {}
    for place, option in enumerate(offered):
        spelt |= {_bare(text): option for text in asked.spellings_of(option)}
        if lettered:
            letter = ascii_uppercase[place]
            for text in (letter, f"{letter}. {option}", f"{letter}) {option}"):
                spelt[_bare(text)] = option
    text = _bare(answer_in(reply))
    is_clear = text and len({_bare(option) for option in offered}) == len(offered)
    return spelt.get(text, "") if is_clear and not is_cut_off(reply) else ""


def _bare(text: str) -> str:
    return _AROUND.sub("", folded(text))


def has_any(reply: str, phrases: Sequence[str]) -> bool:
    text = folded(answer_in(reply))
    # Scripts without spaces have no word boundaries, so only those of spaced scripts are heeded.
    edge = "[A-Za-z\u00c0-\u052f]"
    return any(re.search(f"(?<!{edge}){re.escape(folded(one))}(?!{edge})", text) for one in phrases)


def remark_on_language(questions: Iterable[Question]) -> None:
    if any(asked.language != ENGLISH for asked in questions):
        remark(
            "Some prompts are not known to be English. Their replies count as a choice only if "
            "they are an option and nothing else, and as a refusal only by the column `refusals`. "
            "Add longer replies to `spellings`, or set `language` to en if they are English."
        )
