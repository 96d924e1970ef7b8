// Scales, axes, legends and the tooltip. Text only ever enters the page as text nodes.
'use strict';

const kPlotHeight = 270;
const kMargin = Object.freeze({top: 10, right: 22, bottom: 38, left: 56});

function fill(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}

function html(tag, attributes, ...children) {
  return fill(document.createElement(tag), attributes, children);
}

function svg(tag, attributes, ...children) {
  return fill(document.createElementNS('http://www.w3.org/2000/svg', tag), attributes, children);
}

// ---- Numbers ----

// As format_duration() in base/units.cpp, but a few nanoseconds keep their fraction.
function formatDuration(ns) {
  if (ns < 9.95) return `${Number(ns.toPrecision(2))} ns`;
  const [size, unit] =
      [[1e9, 's'], [1e6, 'ms'], [1e3, 'µs']].find(([size]) => ns >= 0.9995 * size) ?? [1, 'ns'];
  const value = ns / size;
  return `${value.toFixed(size === 1 || value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2)} ${unit}`;
}

function formatDurationTick(ns) {
  if (ns < 1000) return `${formatNumber(ns)} ns`;
  const [size, unit] = [[1e9, 's'], [1e6, 'ms'], [1e3, 'µs']].find(([size]) => ns >= size);
  return `${formatNumber(ns / size)} ${unit}`;
}

function formatNumber(value) {
  const notation = Math.abs(value) >= 1e10 ? 'scientific' : 'standard';
  return value.toLocaleString('en-US', {maximumSignificantDigits: 10, notation});
}

function formatShare(share) {
  if (share < 1 && share >= 0.9995) return '>99.9%';
  return `${formatNumber(Number((100 * share).toPrecision(share < 0.01 ? 2 : 3)))}%`;
}

function formatQuantile(fraction) {
  const decimals = 2 - Math.floor(Math.log10(100 * Math.min(fraction, 1 - fraction)));
  return `p${Number((100 * fraction).toFixed(decimals))}`;
}

// Truncates a label to about `width` pixels.
function shorten(text, width) {
  const most = Math.max(Math.floor(width / 7), 2);
  return text.length <= most ? text : `${text.slice(0, most - 1)}…`;
}

function countOf(count, noun) {
  return `${count.toLocaleString('en-US')} ${noun}${count === 1 ? '' : 's'}`;
}

// ---- Scales ----
//
// A scale's `share(value)` gives the value's position from 0 to 1, and `ticks(most)` gives at most
// that many values to label.

function extent(values) {
  const known = values.filter((value) => value !== null);
  return [known.reduce((a, b) => Math.min(a, b)), known.reduce((a, b) => Math.max(a, b))];
}

function roundTicks(low, high, most, least = 0) {
  const rough = Math.max((high - low) / most, least);
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step);
  return Array.from({length: most + 1}, (_, index) => (first + index) * step + 0)
      .filter((tick) => tick <= high);
}

function linearScale(low, high, format, leastStep = 0) {
  return {
    share: (value) => (value - low) / (high - low),
    ticks: (most) => roundTicks(low, high, most, leastStep),
    format,
  };
}

function logScale(low, high, format) {
  const ticks = (most) => {
    if (high / low < 6) return roundTicks(low, high, most);
    const decades = [];
    for (let power = Math.floor(Math.log10(low)); 10 ** power <= high; ++power) decades.push(power);
    const choices = [[1, 2, 5], [1, 3], [1]].map(
        (factors) => decades.flatMap((power) => factors.map((factor) => factor * 10 ** power))
                         .filter((tick) => tick >= low && tick <= high));
    const stride = Math.ceil(choices[2].length / most);
    return choices.find((choice) => choice.length <= most) ??
        choices[2].filter((_, index) => index % stride === 0);
  };
  const share = (value) =>
      Math.log(Math.min(Math.max(value, low), high) / low) / Math.log(high / low);
  return {share, ticks, format};
}

// Returns a logarithmic scale that covers `values`. Anything outside it, such as zero, is drawn at
// the edge.
function latencyScale(values) {
  const [low, high] = extent(values.map((value) => value > 0 ? value : null));
  const room = Math.max((high / low) ** 0.04, 1.02);
  return logScale(low / room, high * room, formatDurationTick);
}

// Returns a percentile scale that starts at p50, and on which p90, p99, p99.9 and so on are evenly
// spaced.
function ninesScale(lastFraction) {
  const nines = (fraction) => -Math.log10(1 - fraction);
  const last = Math.max(nines(lastFraction), 1) + 0.02;
  const all = Array.from({length: Math.floor(last) + 1}, (_, n) => n === 0 ? 0.5 : 1 - 10 ** -n);
  return {
    share: (fraction) => (nines(fraction) - nines(0.5)) / (last - nines(0.5)),
    ticks: (most) => all.filter((_, index) => index % Math.ceil(all.length / (most + 1)) === 0),
    format: formatQuantile,
  };
}

// ---- The tooltip ----

const tooltip = html('div', {class: 'tooltip', role: 'tooltip', hidden: ''});

// Each line is a string, or an array of strings and nodes. The first line is the title.
function showTooltip(event, [title, ...lines]) {
  tooltip.replaceChildren(
      html('b', {}, title), ...lines.map((line) => html('div', {}, ...[line].flat())));
  tooltip.hidden = false;
  tooltip.style.left = '0';
  const place = (at, size, room) => Math.max(0, at + size + 30 > room ? at - size - 14 : at + 14);
  tooltip.style.top = `${place(event.clientY, tooltip.offsetHeight, innerHeight)}px`;
  tooltip.style.left = `${place(event.clientX, tooltip.offsetWidth, innerWidth)}px`;
}

function hideTooltip() {
  tooltip.hidden = true;
}

function swatch(hue) {
  return html('span', {class: `swatch hue-${hue}`});
}

function legendKey({hue, dashes}) {
  const line = {class: `line hue-${hue}`, d: 'M0 5H24', 'stroke-dasharray': dashes ?? ''};
  return svg('svg', {width: 24, height: 10}, svg('path', line));
}

function nearest(items, distance) {
  return items.reduce((best, item) => distance(item) < distance(best) ? item : best);
}

// ---- A pair of axes, and what is drawn between them ----

class Plot {
  constructor(width, xScale, yScale, xTitle, height = kPlotHeight) {
    this.left = kMargin.left;
    this.right = Math.max(width, 200) - kMargin.right;
    this.top = kMargin.top;
    this.bottom = height - kMargin.bottom;
    this.x = (value) => this.left + xScale.share(value) * (this.right - this.left);
    this.y = (value) => this.bottom - yScale.share(value) * (this.bottom - this.top);
    this.root = svg('svg', {width, height, role: 'img'});

    const ticks = xScale.ticks(Math.max(2, Math.floor((this.right - this.left) / 62)));
    for (const tick of ticks) {
      const room = (this.right - this.left) / ticks.length;
      const text = xScale.isNamed ? shorten(xScale.format(tick), room) : xScale.format(tick);
      this.path('gridline', [[this.x(tick), this.top], [this.x(tick), this.bottom]]);
      this.label(this.x(tick), this.bottom + 15, 'middle', text);
    }
    for (const tick of yScale.ticks(8)) {
      this.path('gridline', [[this.left, this.y(tick)], [this.right, this.y(tick)]]);
      this.label(this.left - 6, this.y(tick) + 4, 'end', yScale.format(tick));
    }
    this.path('axis', [[this.left, this.bottom], [this.right, this.bottom]]);
    this.label(
        (this.left + this.right) / 2, height - 4, 'middle',
        shorten(xTitle, this.right - this.left));
  }

  add(tag, attributes, ...children) {
    return this.root.appendChild(svg(tag, attributes, ...children));
  }

  label(x, y, anchor, text) {
    this.add('text', {x, y, 'text-anchor': anchor}, text);
  }

  path(classes, points, dashes = '') {
    const d = `M${points.map(([x, y]) => `${x.toFixed(1)} ${y.toFixed(1)}`).join('L')}`;
    this.add('path', {class: classes, d, 'stroke-dasharray': dashes});
  }

  level(value) {
    const ends = [[this.left, this.y(value)], [this.right, this.y(value)]];
    this.path('halo', ends);
    this.path('cursor', ends);
  }

  // Draws a line that is broken wherever a point is null. An isolated point is drawn as a dot.
  line({hue, dashes}, points, hasHalo = false) {
    for (const run of unbroken(points)) {
      if (run.length === 1) this.root.append(mark(hue, run[0], 2.5));
      if (hasHalo) this.path('halo', run);
      this.path(`line hue-${hue}`, run, dashes);
    }
  }

  // `describe` takes the pointer's position. It returns the tooltip's `lines`, and the `marks` to
  // draw while the tooltip is shown.
  onHover(describe) {
    const layer = this.add('g', {});
    const hover = (event) => {
      const box = this.root.getBoundingClientRect();
      const found = describe(event.clientX - box.left, event.clientY - box.top);
      layer.replaceChildren(...found.marks);
      showTooltip(event, found.lines);
    };
    this.root.addEventListener('pointermove', hover);
    this.root.addEventListener('pointerdown', hover);
    this.root.addEventListener('pointerleave', () => {
      layer.replaceChildren();
      hideTooltip();
    });
  }
}

function mark(hue, [cx, cy], r = 4) {
  return svg('circle', {class: `mark hue-${hue}`, cx, cy, r});
}

function box(classes, [x1, y1], [x2, y2]) {
  const [width, height] = [Math.abs(x2 - x1), Math.abs(y2 - y1)];
  return svg('rect', {class: classes, x: Math.min(x1, x2), y: Math.min(y1, y2), width, height});
}

// Splits `items` at each null, and returns the non-empty runs.
function unbroken(items) {
  const runs = [[]];
  for (const item of items) {
    if (item === null) {
      runs.push([]);
    } else {
      runs.at(-1).push(item);
    }
  }
  return runs.filter((run) => run.length > 0);
}
