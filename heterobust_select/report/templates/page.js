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
  table.parentNode.scrollTop = 0;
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
    const members = row.querySelector(".name").textContent.toLowerCase();
    row.hidden =
      !names.every((name) => members.includes(name)) ||
      (size !== "" && row.dataset.size !== size) ||
      (front && !("front" in row.dataset));
  }
  document.getElementById("shown").textContent = `${rows.filter((row) => !row.hidden).length} of ${rows.length} teams`;
}

if (filters) {
  filters.addEventListener("input", filterTeams);
  addEventListener("pageshow", () => setTimeout(filterTeams)); // after Back, once the browser has set them again
}

const tip = document.getElementById("tip");
const REACH = 18; // pixels, so that a small point is easy to hit with a finger too
const MOST_TIPS = 3;
let pointed = null;

// Those under the pointer, by how near their middles are: one may hide another. Failing that, the nearest.
function marksAt(chart, x, y) {
  const marks = [...chart.querySelectorAll("[data-tip]")].reverse().map((mark) => {
    const { left, right, top, bottom } = mark.getBoundingClientRect();
    const gap = Math.hypot(Math.max(left - x, x - right, 0), Math.max(top - y, y - bottom, 0));
    return { mark, gap, distance: Math.hypot((left + right) / 2 - x, (top + bottom) / 2 - y) };
  });
  marks.sort((a, b) => a.gap - b.gap || a.distance - b.distance);
  const near = marks.filter(({ gap }, i) => gap <= (i ? 0 : REACH));
  return near.slice(0, MOST_TIPS).map(({ mark }) => mark);
}

function showTip(marks) {
  const [mark] = marks;
  pointed?.classList.remove("pointed");
  pointed = mark;
  tip.hidden = !mark;
  if (!mark) return;
  mark.classList.add("pointed");
  tip.textContent = [...new Set(marks.map((one) => one.dataset.tip))].join("\n\n");
  const { left, right, top, bottom } = mark.getBoundingClientRect();
  const widest = document.documentElement.clientWidth - tip.offsetWidth - 4;
  tip.style.left = `${Math.max(4, Math.min((left + right - tip.offsetWidth) / 2, widest))}px`;
  tip.style.top = `${top > tip.offsetHeight + 12 ? top - tip.offsetHeight - 8 : bottom + 8}px`;
}

for (const type of ["pointermove", "pointerdown"]) {
  document.addEventListener(type, (event) => {
    const chart = event.target.closest?.(".chart");
    showTip(chart ? marksAt(chart, event.clientX, event.clientY) : []);
  });
}
document.addEventListener("scroll", () => showTip([]));
