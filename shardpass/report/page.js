"use strict";
// Fills the side panel with what is known about the selected line. Strings only ever become text nodes.

const data = JSON.parse(document.getElementById("data").textContent);
const byName = new Map(data.values.map((value) => [value.name, value]));
const GOLDEN_ANGLE = 137.5; // gives neighbouring devices distant hues

function element(name, children = [], properties = {}) {
  const node = Object.assign(document.createElement(name), properties);
  for (const child of children) node.append(child);
  return node;
}

function picture({ rows, columns, cells, hidden }) {
  const block = ([label, device]) => element("td", [label], { style: `--hue: ${(200 + device * GOLDEN_ANGLE) % 360}` });
  const header = element("tr", ["", ...columns].map((label) => element("th", [label])));
  const body = rows.map((label, row) => element("tr", [element("th", [label]), ...cells[row].map(block)]));
  const rest = hidden ? `and ${hidden} more blocks` : "";
  return element("div", [element("table", [header, ...body]), rest], { className: "picture" });
}

function chain(value, meshAxis) {
  const links = new Map();
  while (value && !links.has(value)) {
    const cause = value.causes.find((each) => each[2] === meshAxis);
    if (!cause) break;
    const [, , , explanation, source] = cause;
    const link = element("a", [value.name], { href: `#L${value.line}/${encodeURIComponent(value.name)}` });
    links.set(value, element("li", [link, " ", explanation]));
    value = byName.get(source);
  }
  return element("ol", links.values());
}

function about(value) {
  const facts = value.facts.flatMap(([name, fact]) => [element("dt", [name]), element("dd", [fact])]);
  const parts = [element("h2", [value.name]), element("dl", facts)];
  parts.push(element("h3", ["The devices that hold each block"]), picture(data.pictures[value.picture]));
  for (const [dimension, axis, meshAxis] of value.causes) {
    parts.push(element("h3", [`How ${axis} reached dimension ${dimension}`]), chain(value, meshAxis));
  }
  if (value.lost.length) {
    parts.push(element("h3", ["Not chosen"]), element("ul", value.lost.map((entry) => element("li", [entry]))));
  }
  return element("section", parts);
}

function select(line, name) {
  const row = document.getElementById(`L${line}`);
  if (!row) return;
  document.querySelector(".selected")?.classList.remove("selected");
  row.classList.add("selected");
  const listing = document.getElementById("listing");
  const offset = row.getBoundingClientRect().top - listing.getBoundingClientRect().top;
  if (offset < row.offsetHeight || offset > listing.clientHeight - row.offsetHeight) {
    listing.scrollTop += offset - listing.clientHeight / 2;
  }
  listing.scrollLeft = 0;
  const collectives = (data.collectives[line] ?? []).map(([kind, label]) =>
    element("p", [element("span", [kind], { className: `kind ${kind}` }), label]),
  );
  const values = byName.has(name) ? [byName.get(name)] : data.values.filter((value) => value.line === line);
  const panel = element("div", [element("h2", [`Line ${line}`]), ...collectives, ...values.map(about)]);
  document.getElementById("details").replaceChildren(panel);
}

function follow() {
  const [line, name = ""] = location.hash.slice("#L".length).split("/");
  select(Number(line) || data.first || data.values[0]?.line, decodeURIComponent(name));
}

document.getElementById("listing").addEventListener("click", (event) => {
  const row = event.target.closest("#listing > div");
  if (row) location.hash = row.id;
});
addEventListener("hashchange", follow);
follow();
