"use strict";

function sortBy(table, header) {
  const numeric = !header.classList.contains("text");
  const now = header.getAttribute("aria-sort");
  const falling = now ? now === "ascending" : numeric;
  for (const other of header.parentNode.cells) other.removeAttribute("aria-sort");
  header.setAttribute("aria-sort", falling ? "descending" : "ascending");

  const keyed = [...table.tBodies[0].rows].map((row) => {
    const cell = row.cells[header.cellIndex];
    return { row, key: "v" in cell.dataset ? Number(cell.dataset.v) : numeric ? null : cell.textContent };
  });
  keyed.sort(({ key: a }, { key: b }) => {
    if (a === null || b === null) return (a === null) - (b === null); // blanks go last either way
    return (typeof a === "number" ? a - b : a.localeCompare(b)) * (falling ? -1 : 1);
  });
  table.tBodies[0].append(...keyed.map(({ row }) => row));
}

for (const table of document.querySelectorAll("table.sortable")) {
  for (const header of table.tHead.rows[0].cells) {
    const button = document.createElement("button");
    button.append(...header.childNodes);
    header.append(button);
    header.addEventListener("click", () => sortBy(table, header));
  }
}

const filters = document.querySelector(".filters");

function filterTeams() {
  const names = document.getElementById("filter").value.toLowerCase().split(/[\s,+]+/);
  const size = document.getElementById("size").value;
  const front = document.getElementById("front").checked;
  const rows = [...document.getElementById("teams").tBodies[0].rows];
  for (const row of rows) {
    const members = (row.title || row.cells[1].textContent).toLowerCase();
    row.hidden =
      !names.every((name) => members.includes(name)) ||
      (size !== "" && row.dataset.size !== size) ||
      (front && !("front" in row.dataset));
  }
  document.getElementById("shown").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} teams`;
}

if (filters) {
  filters.addEventListener("input", filterTeams);
  filterTeams();
}
