"""What the explorers share: controls over a view, which keeps up with the notebook."""

from collections.abc import Callable
from functools import wraps
from html import escape
from typing import Any, ParamSpec

from ipywidgets import HTML, HBox, Text, VBox

from ..notices import InputError, Unavailable, collected_remarks, is_unattended, listing
from ..results.live import Kernel, live_kernel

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
        kernel = live_kernel()
        if kernel:
            _follow(kernel, box, make, dict(enumerate(arguments)) | options)
        return box

    return made


def _follow(kernel: Kernel, box: VBox, make: Callable[..., VBox], given: dict[Any, Any]) -> None:
    names = {
        key: name
        for key, value in given.items()
        for name in sorted(kernel.read, key=lambda name: name == key)  # seed=seed wins
        if name in kernel.namespace and kernel.namespace[name] is value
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
        changed = kernel.changed_since(names.values())
        if changed:
            notice = f"The setting {listing(changed)} has changed. Run the cells above again."
            box.children = [HTML(paragraph(notice))]
            return
        now = {key: kernel.namespace.get(name) for key, name in names.items()}
        if any(value is not given[key] for key, value in now.items()):
            given.update(now)
            shown[:] = remade()
        box.children = shown

    kernel.watchers[kernel.cell] = keep_up
