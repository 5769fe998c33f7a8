// The transition diagram of discovered classes.

import { createSvg } from "../dom.js";

const [WIDTH, HEIGHT, NODE_RADIUS] = [440, 340, 22];

/** Each of `transitions` is `{from, to, count}`, with class names from `names`. */
export function renderAutomaton(names, transitions) {
  const positions = computePositions(names);
  const maxCount = Math.max(...transitions.map(({ count }) => count));
  const arrows = transitions.map(({ from, to, count }) =>
    renderArrow(positions.get(from), positions.get(to), count, 1 + (2 * count) / maxCount),
  );
  const nodes = [...positions].map(([name, [x, y]]) => [
    createSvg("circle", { cx: x, cy: y, r: NODE_RADIUS }),
    createSvg("text", { x, y }, name),
  ]);
  const markerSize = { markerUnits: "userSpaceOnUse", markerWidth: 10, markerHeight: 10 };
  const arrowhead = createSvg(
    "marker",
    { id: "arrowhead", refX: 3, refY: 5, orient: "auto", ...markerSize },
    createSvg("path", { d: "M0,0L10,5L0,10z" }),
  );
  const label = transitions.map(({ from, to, count }) => `${from} to ${to}: ${count}`).join(", ");
  const attributes = { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": label };
  return createSvg("svg.automaton", attributes, arrowhead, arrows, nodes);
}

/** Arrange the classes on an ellipse. With more than three, the most frequent is in the centre. */
function computePositions(names) {
  const centreCount = names.length > 3 ? 1 : 0;
  return new Map(
    names.map((name, index) => {
      if (index < centreCount) return [name, [WIDTH / 2, HEIGHT / 2]];
      const angle = Math.PI * (1 + (2 * (index - centreCount)) / (names.length - centreCount));
      return [name, [WIDTH / 2 + 180 * Math.cos(angle), HEIGHT / 2 + 135 * Math.sin(angle)]];
    }),
  );
}

/** The curve is offset to one side, so that it does not overlap the reverse transition. */
function renderArrow(source, target, count, strokeWidth) {
  const controlPoint = [
    (source[0] + target[0]) / 2 + (target[1] - source[1]) / 5,
    (source[1] + target[1]) / 2 - (target[0] - source[0]) / 5,
  ];
  const start = moveToward(source, controlPoint, NODE_RADIUS);
  const end = moveToward(target, controlPoint, NODE_RADIUS + 7);
  const [x, y] = [0, 1].map((axis) => (start[axis] + 2 * controlPoint[axis] + end[axis]) / 4);
  const path = { d: `M${start} Q${controlPoint} ${end}`, "stroke-width": strokeWidth };
  return [
    createSvg("path", { ...path, "marker-end": "url(#arrowhead)" }),
    createSvg("text", { x, y }, count),
  ];
}

function moveToward([x, y], [targetX, targetY], distance) {
  const fraction = distance / Math.hypot(targetX - x, targetY - y);
  return [x + fraction * (targetX - x), y + fraction * (targetY - y)];
}
