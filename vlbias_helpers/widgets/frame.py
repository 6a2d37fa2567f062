"""What the explorers share: controls over a view, which keeps up with the notebook."""

from collections.abc import Callable
from functools import wraps
from html import escape
from typing import Any, ParamSpec

from ipywidgets import HTML, HBox, Text, VBox

from ..notices import InputError, Unavailable, collected_remarks, is_unattended
from ..results.history import History, live_history
from ..results.reruns import Replay, cell_lines

P = ParamSpec("P")
WORKING = "<p><b>Working\u2026</b></p>"


def typed(value: str = "", hint: str = "") -> Text:
    """A whole line to type in. It reacts to Enter."""
    return Text(value, placeholder=hint, continuous_update=False, layout={"width": "98%"})


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def explorer(render: Callable[..., str], **controls: Any) -> VBox:
    """Controls, over the HTML that `render` makes of their values, or its error and remarks."""
    view = HTML()
    view.add_class("mathjax_ignore")

    def update(_: object = None) -> None:
        values = {name: control.value for name, control in controls.items()}
        view.value = WORKING
        body = "<p><b>That failed. Jupyter's log has the error.</b></p>"
        with collected_remarks() as heard:
            try:
                body = render(**values)
            except (InputError, Unavailable) as error:
                body = f"<p><b>{escape(str(error))}</b></p>"
            finally:
                remarks = dict.fromkeys(map(str, heard))
                view.value = body + "".join(f"<p><i>{escape(text)}</i></p>" for text in remarks)

    for name, control in controls.items():
        control.description = name.replace("_", " ")
        control.observe(update, "value")
    if not is_unattended():  # nobody would see it, and its pictures would be saved
        update()
    return VBox([HBox(list(controls.values()), layout={"flex_flow": "row wrap"}), view])


def current(make: Callable[P, VBox]) -> Callable[P, VBox]:
    """In a live notebook, make the explorer again whenever a name that it was given changes."""

    @wraps(make)
    def made(*arguments: P.args, **options: P.kwargs) -> VBox:
        box = make(*arguments, **options)
        history = live_history()
        if history:
            _follow(history, box, make, dict(enumerate(arguments)) | options)
        return box

    return made


def _follow(history: History, box: VBox, make: Callable[..., VBox], given: dict[Any, Any]) -> None:
    cell = history.current
    names = {
        key: name
        for key, value in given.items()
        for name in sorted(cell.names.early, key=lambda name: name == key)  # seed=seed wins
        if name in history.namespace and history.namespace[name] is value
    }
    shown = list(box.children)

    def remade() -> list[Any]:
        arguments = [value for key, value in given.items() if isinstance(key, int)]
        options = {key: value for key, value in given.items() if isinstance(key, str)}
        try:
            return list(make(*arguments, **options).children)
        except Exception as error:  # the name may now hold anything, and another cell is running
            return [HTML(paragraph(f"Run this cell again. Its inputs have changed: {error}"))]

    def keep_up() -> None:
        stale = Replay(history, cell).to_rerun({cell})
        stale.pop(cell, None)
        if stale:
            lines = "<br>".join(map(escape, cell_lines(stale)))
            notice = "<b>The settings have changed. To explore with them, run:</b>"
            box.children = [HTML(f"<p>{notice}<br>{lines}</p>")]
            return
        now = {key: history.namespace.get(name) for key, name in names.items()}
        if any(value is not given[key] for key, value in now.items()):
            given.update(now)
            shown[:] = remade()
        box.children = shown

    cell.watchers.append(keep_up)
