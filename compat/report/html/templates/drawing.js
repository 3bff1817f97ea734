// Makes the page's elements, and draws the lookup's answer. Text is only ever added as text.

const MOST_NAMES = 12;
const MARKS = Object.fromEntries(data.marks.map((mark) => [mark.letter, mark]));

const select = (selector) => document.querySelector(selector);
const selectAll = (selector, within = document) => [...within.querySelectorAll(selector)];

function element(tag, attributes = {}, ...children) {
  const made = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children.filter(Boolean));
  return made;
}

function signOf(letter, isEmulated = false) {
  const { name, meaning, sign } = MARKS[letter];
  const attributes = { class: isEmulated ? `${name} emulated` : name, role: "img", "aria-label": meaning };
  return element("i", attributes, sign);
}

// Returns a button that copies a command, and leaves it selected in case the clipboard is closed.
function copyButtonFor(command) {
  const button = element("button", { type: "button", class: "copy" }, "Copy");
  button.addEventListener("click", async () => {
    getSelection().selectAllChildren(command);
    try {
      await navigator.clipboard.writeText(command.textContent);
      button.textContent = "Copied";
    } catch {
      button.textContent = "Selected; press Ctrl+C";
    }
  });
  return button;
}

// Returns links that look each model up. A long list starts short, with a button for the rest.
function namesAsLinks(names, addressOfModel) {
  const links = (some) => some.flatMap((name) => [", ", element("a", { href: addressOfModel(name) }, name)]);
  const list = element("span", {}, ...links(names.slice(0, MOST_NAMES)).slice(1));
  if (names.length > MOST_NAMES) {
    const more = element("button", { type: "button", class: "more" }, `and ${names.length - MOST_NAMES} more`);
    more.addEventListener("click", () => {
      const rest = links(names.slice(MOST_NAMES));
      more.replaceWith(...rest);
      rest[1].focus();
    });
    list.append(more);
  }
  return list;
}

function drawAnswer(answer, addressOfModel) {
  const partsOf = ({ head, names = [], tail, areModels, place }) => [
    head,
    areModels ? namesAsLinks(names, addressOfModel) : names.join(" and "),
    tail,
    place && element("a", { href: addressOfTile(place.row, place.release), class: "open" }, "Details"),
  ];
  const itemOf = ({ title, mark, isEmulated, lines }) =>
    element(
      "li",
      {},
      mark && signOf(mark, isEmulated),
      element("p", mark ? { class: "title" } : {}, ...partsOf(title)),
      ...lines.map((line) => element("p", { class: "reason" }, ...partsOf(line))),
    );
  select("#headline").textContent = answer.headline;
  select("#reply").replaceChildren(
    ...answer.sections.flatMap(({ heading, entries }) => [
      element("h3", {}, heading),
      element("ul", {}, ...entries.map(itemOf)),
    ]),
  );
}
