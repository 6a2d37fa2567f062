const dialog = document.querySelector("dialog");
dialog.addEventListener("click", () => dialog.close());
for (const picture of document.querySelectorAll("figure img, .pictures img")) {
  const open = () => {
    const large = picture.cloneNode();
    large.style.width = `${Math.max(320, 1.25 * picture.naturalWidth)}px`;
    dialog.replaceChildren(large, picture.alt);
    dialog.showModal();
  };
  picture.tabIndex = 0;
  picture.addEventListener("click", open);
  picture.addEventListener("keydown", (event) => event.key === "Enter" && open());
}
addEventListener("beforeprint", () => {
  document.querySelectorAll("details").forEach((folded) => (folded.open = true));
});

const table = document.querySelector("#table");
if (table) {
  const rows = [...table.tBodies[0].rows];
  const [search, verdict] = document.querySelectorAll(".filters input, .filters select");
  const filter = () => {
    const words = search.value.toLowerCase().split(/\s+/);
    for (const row of rows) {
      const text = row.textContent.toLowerCase();
      const isWanted = !verdict.value || row.cells[0].textContent === verdict.value;
      row.hidden = !(isWanted && words.every((word) => text.includes(word)));
    }
    const shown = rows.filter((row) => !row.hidden).length;
    document.querySelector("output").value = `${shown} of ${rows.length}`;
  };
  // Each entry of the history keeps its own filter, so that Back returns to it.
  const restore = () => {
    [search.value, verdict.value] = history.state ?? ["", ""];
    filter();
  };
  for (const control of [search, verdict]) {
    control.addEventListener("input", () => {
      history.replaceState([search.value, verdict.value], "");
      filter();
    });
  }
  addEventListener("pageshow", restore);
  addEventListener("popstate", restore);
  restore();

  const heads = [...table.tHead.rows[0].cells];
  heads.forEach((head, column) => head.addEventListener("click", () => {
    const sign = head.ariaSort === "ascending" ? -1 : 1;
    heads.forEach((other) => (other.ariaSort = null));
    head.ariaSort = sign > 0 ? "ascending" : "descending";
    const key = (row) => row.cells[column].dataset.value ?? row.cells[column].textContent;
    const order = (a, b) => ("number" in head.dataset ? a - b : a.localeCompare(b));
    // Empty cells go last, either way.
    rows.sort((a, b) => !key(a) - !key(b) || sign * order(key(a), key(b)));
    table.tBodies[0].append(...rows);
  }));
}
