"""The figures on whole articles that were held out, for the terminal and for the report."""

from collections import defaultdict
from collections.abc import Sequence

from pickglass.labels import Labels
from pickglass.training.metrics import measure
from pickglass.training.records import Outcome, Section, article_count
from pickglass.training.report import summary
from pickglass.wording import count, percent

LISTED = 20  # articles, the worst first


def as_text(unseen: Sequence[Outcome], labels: Labels) -> str:
    """What to expect of cloth that the model was not taught."""
    figures, articles = measure(unseen, labels), count(article_count([sample for sample, _ in unseen]), "article")
    return f"On held-out articles ({articles}; {summary.extent(figures)}):\n{summary.as_text(figures)}"


def sections(unseen: Sequence[Outcome], labels: Labels) -> list[Section]:
    """A row for all the articles, and for each of the worst. None if no article was held out."""
    by_article = defaultdict(list)
    for outcome in unseen:
        by_article[outcome.sample.article or "unnamed"].append(outcome)
    each = sorted(
        ((name, measure(own, labels)) for name, own in by_article.items()), key=lambda pair: pair[1].accuracy or 0
    )
    if not each:
        return []
    rows = [("article", "pictures", "exact grade", "false passes", "false rejects", "review", "invalid")]
    for name, own in [("all", measure(unseen, labels)), *each[:LISTED]]:
        passes, rejects, review, invalid = map(str, (own.false_passes, own.false_rejects, own.review, own.invalid))
        rows.append((name, str(own.pictures), percent(own.accuracy), passes, rejects, review, invalid))
    text = "Each picture was judged by a model that had seen nothing of its article. Expect this of a new cloth."
    return [Section("On articles that it has not seen", text, rows)]
