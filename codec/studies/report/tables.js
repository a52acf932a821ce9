// Table behaviour: rows that open a recording or a passage, sorting, and a layout for narrow windows.

/** Makes the content of `cell` focusable from the keyboard. */
function wrapInButton(cell) {
  cell.append(createElement("button", { className: "plain" }, ...cell.childNodes));
}

function sortRows(heading) {
  const body = heading.closest("table").tBodies[0];
  const sign = heading.ariaSort === "ascending" ? -1 : 1;
  const getText = (row) => row.cells[heading.cellIndex].textContent;
  const getNumber = (row) => parseFloat(getText(row).replace("−", "-")) || 0;
  const compareRows = (a, b) => (heading.cellIndex ? getNumber(a) - getNumber(b) : getText(a).localeCompare(getText(b)));
  for (const cell of heading.parentNode.cells) cell.ariaSort = null;
  heading.ariaSort = sign > 0 ? "ascending" : "descending";
  body.append(...[...body.rows].sort((a, b) => sign * compareRows(a, b)));
}

/** A table that overflows the window shows each row as a block of labelled values. */
function layOutTables() {
  const containers = queryAll(".scroll").filter((container) => container.offsetParent);
  for (const container of containers) container.classList.remove("stacked");
  for (const container of containers.filter(({ scrollWidth, clientWidth }) => scrollWidth > clientWidth + 1)) {
    const labels = queryAll("th", container).map((heading) => heading.dataset.label);
    for (const cell of queryAll("td", container)) cell.dataset.label = labels[cell.cellIndex];
    container.classList.add("stacked");
  }
}

/** A click on a row calls `onOpen` with the recording's name and the row's passage, or null. */
function attachTableHandlers(root, onOpen) {
  const recordingNames = new Set(queryAll("#recording option").map((option) => option.value));
  for (const row of queryAll("tr[data-file]", root).filter(({ dataset }) => recordingNames.has(dataset.file))) {
    row.className = "clickable";
    wrapInButton(row.cells[0]);
    row.onclick = () => onOpen(row.dataset.file, JSON.parse(row.dataset.passage ?? "null"));
  }
  for (const heading of queryAll(".files th", root)) {
    wrapInButton(heading);
    heading.onclick = () => sortRows(heading);
  }
}
