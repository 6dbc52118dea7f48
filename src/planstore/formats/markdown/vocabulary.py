"""What the words of a heading say of its section, and whether a line reads as an order."""

import re
from collections.abc import Collection
from enum import Enum, auto

_LONGEST_NAME = 120


class Topic(Enum):
    """What a section is about."""

    #: The work itself: "Steps", "Phase 2".
    WORK = auto()
    #: What must be true afterwards: "Definition of done".
    CRITERIA = auto()
    #: How to find out, which may or may not be meant as work: "Testing".
    CHECKS = auto()
    #: What is never work: "Context", "Files".
    BACKGROUND = auto()
    #: Work that is not to be done now: "Out of scope", "Rollback plan".
    EXCLUDED = auto()
    #: What is seldom work: "Architecture", "Dependencies".
    DESIGN = auto()
    OTHER = auto()


MAY_BE_WORK = (Topic.WORK, Topic.OTHER)
NEVER_WORK = (Topic.CRITERIA, Topic.BACKGROUND, Topic.EXCLUDED)

_VERBS = frozenset(
    re.findall(
        r"\w+",
        """
        adapt add adjust allow analyse analyze announce append apply archive ask audit automate
        backfill benchmark bootstrap build bump call capture change check choose clean clone close
        collect commit compare compile complete compute configure confirm connect consolidate
        convert copy cover create cut debug decide declare define delete deploy deprecate describe
        detect determine develop disable display do document download draft draw drop edit emit
        enable enforce enhance ensure establish evaluate execute expand export expose extend
        extract fetch fill finalise finalize find finish fix gather generate get handle harden hide
        hook identify implement import improve include initialise initialize inject insert inspect
        install integrate introduce investigate keep launch lint load make mark measure merge
        migrate modify move normalise normalize notify open optimise optimize package parse pass
        patch persist pin polish populate port prepare print profile promote prove provide
        provision publish push put read rebuild record reduce refactor regenerate register release
        remove rename render reorganise reorganize replace reproduce research resolve restart
        restore restructure retire return revert review rework rewrite roll run save scaffold send
        set setup ship show simplify sketch split start stop store strip submit support swap switch
        sync tag teach test tidy track translate try tune turn unify update upgrade upload use
        validate verify wire wrap write
        """,
    )
)

_CRITERIA = re.compile(
    r"""
    (?: (?: overall | final | global | general | key | mvp | project | feature | technical
          | functional | us\d+
          | (?: phase | stage | milestone | task | step ) (?: \ \d*\w ){1,2} ) \ )?
    (?: (?: (?: success | acceptance | exit | completion | done | quality | validation | release
              | verification | evaluation | review | independent | test | and ) \ )*
        criteri(?:a|on)
      | definition\ of\ (?: done | success | ready ) | dod | (?: done | complete ) \ when
      | acceptance | acs? | success\ (?: metrics | measures | indicators ) | quality\ gates?
      | expected\ (?: outcomes? | results? )
      | 受け?入れ?(?:基準|条件) | 完了(?:条件|基準|の定義) | 成功(?:基準|标准) | 验收标准
      | criterios\ de\ (?: aceptación | éxito ) | critères\ d\ acceptation | akzeptanzkriterien )
    (?: \ (?: checklist | summary | met | dod ) | \ (?: for | per | by | and ) \ .* )?
    """,
    re.VERBOSE,
)
_CHECKS = re.compile(
    r"""
    (?: (?: final | manual | automated | self | code | quality | pre\ \w+ | post\ \w+ ) \ )*
    (?: testing | tests? | verification | validation | review | qa | checks | assurance | commit
      | how\ to\ (?: test | verify ) )
    (?: \ (?: and | checklist | checks? | plan | strategy | approach | steps | cases | commands
            | gates | loop | testing | verification | validation ) )*
    """,
    re.VERBOSE,
)
_WORK = re.compile(
    r"""
    (?: (?: proposed | planned | required | detailed | concrete | remaining | next | code | key
          | implementation | execution | development | migration | action | work | the ) \ )*
    (?: steps | tasks | subtasks | task\ (?: list | breakdown ) | to\ ?dos? | phases | stages
      | milestones | changes | items | implementation | plan | work | step\ by\ step.* )
    (?: \ (?: required | needed | list | checklist ) | \ (?: to | in | for | of | by ) \ .* )?
    """,
    re.VERBOSE,
)
_EXCLUDED = re.compile(
    r"""
    (?: out\ of\ scope | not\ in\ scope | non\ goals | what\ .*\ not ) (?: \ .* )?
    | future (?: \ (?: work | enhancements | improvements | considerations | ideas ) )?
    | rollback (?: \ (?: plan | strategy | procedure | steps ) )?
    """,
    re.VERBOSE,
)
_BACKGROUND = re.compile(
    r"""
    (?: (?: key | critical | important | general | other | additional | further | related
          | relevant | known | potential | current | executive | technical | implementation
          | design | architecture | project | plan | task | solution | security | performance
          | new | modified | affected | changed | source | and | risks? ) \ )*
    (?: context | background | overview | summary | introduction | motivation | purpose | rationale
      | goals? | objectives? | scope | problems? | root\ causes? | analysis | notes? | references?
      | resources | links | risks? | mitigations? | assumptions | options | constraints | questions
      | decisions? | decision\ log | alternatives (?: \ considered )? | trade\ ?offs | findings
      | considerations | benefits | impact | discoveries | learnings | (?: table\ of\ )? contents
      | files | file\ (?: map | structure | list | layout | changes ) | rules | deliverables
      | conventions | legend | glossary | license | changelog | history | timeline | estimates?
      | (?: current | end | desired ) \ (?: state | behaviou?r | status ) | edge\ cases | effort )
    | (?: files | notes | summary | open\ questions | appendix | why | post\ completion | tl\ dr )
      (?: \ .* )?
    | problem\ statement | meeting\ notes | risk\ assessment | attendees | status | file
    | added | changed | fixed | removed | deprecated
    """,
    re.VERBOSE,
)
_DESIGN = re.compile(
    r"""
    (?: \w+\ ){0,3}
    (?: design | architecture | approach | strategy | solution | details | requirements | features
      | dependencies | prerequisites | order | stack | structure | examples? | usage | format
      | installation | contributing | principles | guidelines | tracking | opportunities )
    | (?: dependenc(?:y|ies) | parallel | examples? | how\ it\ works ) (?: \ .* )?
    """,
    re.VERBOSE,
)
_MAY_BE_CRITERIA = re.compile(r"(?i)\b(?:acceptance|acs?|gates?|expected)\b")
_NUMBER = re.compile(r"\A[\W_]*\d[\d.]*")
_ASIDE = re.compile(r"\(.*?(?:\)|$)")
_SUBTITLE = re.compile(r"[:\uff1a\u2013\u2014]| - ")


def topic(heading: str) -> Topic:
    """A heading's topic, by its name without its number, decoration, brackets and subtitle."""
    whole = _ASIDE.sub("", _NUMBER.sub("", heading[:_LONGEST_NAME]))
    name = " ".join(_words(_SUBTITLE.split(whole)[0]))
    if _CRITERIA.fullmatch(name) or _CRITERIA.fullmatch(" ".join(_words(whole))):
        return Topic.CRITERIA
    if _CHECKS.fullmatch(name):
        return Topic.CHECKS
    if _WORK.fullmatch(name):
        return Topic.WORK
    # "Update the notes" is not about notes.
    if is_order(name) and not name.startswith("open questions"):
        return Topic.OTHER
    if _EXCLUDED.fullmatch(name):
        return Topic.EXCLUDED
    if _BACKGROUND.fullmatch(name):
        return Topic.BACKGROUND
    # "Order history" and "React context" may be features.
    ends_as_background = _BACKGROUND.fullmatch(name.rpartition(" ")[2])
    return Topic.DESIGN if ends_as_background or _DESIGN.fullmatch(name) else Topic.OTHER


def is_surely_criteria(heading: str) -> bool:
    """A heading such as "Acceptance" or "Quality gates" may also be over work."""
    return _MAY_BE_CRITERIA.search(heading) is None or "criteri" in heading.casefold()


def is_order(line: str) -> bool:
    """Whether it starts with a verb that English plans give orders with."""
    return not _VERBS.isdisjoint(_words(line[:_LONGEST_NAME])[:1])


def are_orders(lines: Collection[str]) -> bool:
    """Whether at least half of the lines are."""
    return 2 * sum(map(is_order, lines)) >= len(lines) > 0


def _words(text: str) -> list[str]:
    return re.findall(r"[^\W_]+", text.casefold())
