"use strict";

function makeSortable(table) {
  const headings = [...table.tHead.rows[0].cells];
  const body = table.tBodies[0];
  const rows = [...body.rows];
  headings.forEach((heading, column) => {
    const numeric = heading.classList.contains("number");
    const bestFirst = heading.dataset.better === "1" ? "descending" : "ascending";
    const worstFirst = bestFirst === "ascending" ? "descending" : "ascending";
    const getSortKey = (row) => {
      if (row.classList.contains("muted")) return undefined;
      return numeric ? row.cells[column].dataset.key : row.cells[column].textContent;
    };
    heading.addEventListener("click", () => {
      const order = heading.getAttribute("aria-sort") === bestFirst ? worstFirst : bestFirst;
      const sign = order === "ascending" ? 1 : -1;
      const compare = (a, b) => (numeric ? a - b : a.localeCompare(b, "en", { numeric: true }));
      const sortableRows = rows.filter((row) => getSortKey(row) !== undefined);
      sortableRows.sort((a, b) => sign * compare(getSortKey(a), getSortKey(b)));
      body.append(...sortableRows, ...rows.filter((row) => getSortKey(row) === undefined));
      headings.forEach((other) => other.removeAttribute("aria-sort"));
      heading.setAttribute("aria-sort", order);
    });
  });
}

function initFilters(filters, table) {
  const allButton = filters.querySelector(".all");
  const tiesButton = filters.querySelector(".ties");
  const groupButtons = filters.querySelectorAll("[data-group]");
  const selectedGroups = new Set();
  let onlyTies = false;
  filters.addEventListener("click", ({ target }) => {
    const button = target.closest("button");
    if (!button) return;
    if (button === allButton) selectedGroups.clear();
    else if (button === tiesButton) onlyTies = !onlyTies;
    else if (!selectedGroups.delete(button.dataset.group)) selectedGroups.add(button.dataset.group);
    allButton.setAttribute("aria-pressed", selectedGroups.size === 0);
    tiesButton?.setAttribute("aria-pressed", onlyTies);
    for (const groupButton of groupButtons) {
      groupButton.setAttribute("aria-pressed", selectedGroups.has(groupButton.dataset.group));
    }
    for (const row of table.tBodies[0].rows) {
      const inGroup = selectedGroups.size === 0 || selectedGroups.has(row.dataset.group);
      row.hidden = !inGroup || (onlyTies && !row.classList.contains("shaded"));
    }
  });
  filters.hidden = false;
}

function initPairPicker(form) {
  const tests = JSON.parse(form.dataset.tests);
  const selects = [...form.querySelectorAll("select")];
  const formatNumber = (x) => (x !== 0 && Math.abs(x) < 0.001 ? x.toPrecision(2) : x.toFixed(4));
  const formatSigned = (x) => (x < 0 ? "\u2212" : "+") + formatNumber(Math.abs(x));
  const formatPValue = (p) => (p < 0.0001 ? "< 0.0001" : `= ${Number(p.toPrecision(3))}`);
  const describeTest = () => {
    const [a, b, metric] = selects.map((select) => select.selectedIndex);
    if (a === b) return "Choose two different models.";
    const test = tests.find(([m, x, y]) => m === metric && [x, y].includes(a) && [x, y].includes(b));
    if (!test || test.includes(null)) return "These two were not tested on this metric.";
    const [, firstModel, , difference, low, high, p, holmP] = test;
    const [estimate, from, to] =
      firstModel === a ? [difference, low, high] : [-difference, -high, -low];
    return (
      `The difference is ${formatSigned(estimate)}, with a 95% interval from ` +
      `${formatSigned(from)} to ${formatSigned(to)}; p ${formatPValue(p)}. ` +
      `After Holm's correction over all pairs, p ${formatPValue(holmP)}: ` +
      (holmP < 0.05 ? "significant." : "not shown to differ.")
    );
  };
  const updateOutput = () => (form.querySelector("output").textContent = describeTest());
  form.addEventListener("change", updateOutput);
  updateOutput();
  form.hidden = false;
}

function copyCode(button) {
  getSelection().selectAllChildren(button.nextElementSibling);
  // The Clipboard API is unavailable on pages served over plain HTTP.
  button.textContent = document.execCommand("copy") ? "Copied" : "Selected";
}

function openDetails(template) {
  const dialog = document.querySelector("dialog");
  dialog.firstElementChild.replaceChildren(template.content.cloneNode(true));
  dialog.showModal();
}

for (const block of document.querySelectorAll(".sortable")) {
  const table = block.querySelector("table");
  const filters = block.querySelector(".filters");
  makeSortable(table);
  if (filters) initFilters(filters, table);
}
document.querySelectorAll(".pair").forEach(initPairPicker);
document.addEventListener("click", ({ target }) => {
  const details = target.closest("tr")?.querySelector("template");
  if (target.matches(".copy")) copyCode(target);
  else if (details && getSelection().isCollapsed) openDetails(details);
});

// A printed table cannot scroll, so scale it down to PAGE_WIDTH.
const PAGE_WIDTH = 700;
addEventListener("beforeprint", () => {
  document.querySelectorAll("details:not(.file)").forEach((details) => (details.open = true));
  document.body.classList.add("printing");
  for (const table of document.querySelectorAll("table")) {
    table.style.zoom = Math.min(1, PAGE_WIDTH / table.offsetWidth);
  }
});
addEventListener("afterprint", () => {
  document.body.classList.remove("printing");
  document.querySelectorAll("table").forEach((table) => (table.style.zoom = ""));
});
