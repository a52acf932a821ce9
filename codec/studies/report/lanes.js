// Each draw function takes a canvas context, with its `height` in CSS pixels, and the time scale.
const ACELP_RGB = {{ rgb.acelp }};
const MDCT_RGB = {{ rgb.mdct }};
const SCORE_COLOURS = ["#009e73", "#8a8a8a", "#cc79a7", "#e69f00"];
const CLASS_COLOURS = { p_speech: `rgb(${ACELP_RGB})`, p_music: `rgb(${MDCT_RGB})` };
const MODE_HEIGHT_PX = 9;
const BIT_RATE_HEIGHT_PX = 26;
const SCORE_HEIGHT_PX = 11;
const TICK_STEPS_S = [0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 1800, 3600, 36000];

/** One value per `column_s` seconds, quantised to a byte between `low` and `high`. */
class Curve {
  constructor({ name, low, high, bytes }, column_s) {
    Object.assign(this, { name, low, high, column_s, levels: decodeBase64(bytes) });
  }

  formatValueAt(time_s, digits) {
    const column = Math.floor(time_s / this.column_s + 1e-6); // at a boundary, the quotient may be just under an integer
    const level = this.levels[Math.min(column, this.levels.length - 1)];
    const value = this.low + (level / 255) * (this.high - this.low);
    const isClipped = this.high > 1 && Math.abs(value) >= this.high;
    return (isClipped ? (value > 0 ? "≥ " : "≤ ") : "") + value.toFixed(digits).replace("-", "−");
  }

  /** The visible columns, merged into bars of at least `minWidth_px`: [left, right, mean from 0 to 1]. */
  computeBars(scale, minWidth_px) {
    const stride = Math.ceil((minWidth_px * scale.span) / scale.width / this.column_s);
    const end = Math.min(Math.ceil((scale.start + scale.span) / this.column_s), this.levels.length);
    const bars = [];
    for (let n = Math.floor(scale.start / this.column_s / stride) * stride; n < end; n += stride) {
      const levels = this.levels.subarray(n, n + stride);
      const mean = levels.reduce((sum, level) => sum + level, 0) / levels.length / 255;
      bars.push([scale.toX(n * this.column_s), scale.toX((n + stride) * this.column_s), mean]);
    }
    return bars;
  }
}

const mixModeColour = (acelpFraction, opacity = 1) =>
  `rgb(${ACELP_RGB.map((component, k) => acelpFraction * component + (1 - acelpFraction) * MDCT_RGB[k]).join(" ")} / ${opacity})`;

const getScoreColour = (scores, index) =>
  CLASS_COLOURS[scores[index].name] ??
  SCORE_COLOURS[scores.slice(0, index).filter((score) => !CLASS_COLOURS[score.name]).length % SCORE_COLOURS.length];

const getScoresHeight = (scores) => (scores.length ? Math.max(SCORE_HEIGHT_PX * scores.length, 30) : 0);

function formatTime(time_s, digits, withMinutes) {
  if (!withMinutes) return time_s.toFixed(digits);
  const rounded_s = Number(time_s.toFixed(digits));
  const seconds = (rounded_s % 60).toFixed(digits).padStart(digits ? digits + 3 : 2, "0");
  return `${Math.floor(rounded_s / 60)}:${seconds}`;
}

/** Rounds `left` and `right` to device pixels, so that adjacent rectangles leave no gap. */
function fillRectangle(context, colour, left, right, top, height) {
  const [from, to] = [left, right].map((x) => Math.round(x * devicePixelRatio) / devicePixelRatio);
  context.fillStyle = colour;
  context.fillRect(from, top, to - from, height);
}

function drawSpectrogram(context, scale, tiles, excerpts) {
  context.imageSmoothingQuality = "high";
  for (const { image, start_s, end_s } of tiles) {
    const [left, right] = [Math.floor(scale.toX(start_s)), Math.ceil(scale.toX(end_s))];
    if (image.complete) context.drawImage(image, left, 0, right - left, context.height);
  }
  let audioEnd_s = 0; // the gaps between excerpts have no audio, and are faded
  for (const { start_s, end_s } of [...excerpts.toSorted((a, b) => a.start_s - b.start_s), { start_s: scale.duration }]) {
    if (start_s > audioEnd_s) fillRectangle(context, "#fff8", scale.toX(audioEnd_s), scale.toX(start_s), 0, context.height);
    audioEnd_s = Math.max(audioEnd_s, end_s);
  }
}

function drawLabels(context, scale, labels) {
  labels.forEach(([start_s, end_s, isSpeech], n) => {
    const drawnEnd_s = end_s > start_s ? end_s : (labels[n + 1]?.[0] ?? scale.duration);
    fillRectangle(context, mixModeColour(Number(isSpeech)), scale.toX(start_s), scale.toX(drawnEnd_s), 0, MODE_HEIGHT_PX);
  });
}

function drawScores(context, scale, scores, top, height) {
  if (scores.some((score) => score.low < 0)) fillRectangle(context, "#d9d9d9", 0, scale.width, top + height / 2, 1);
  context.lineJoin = "round";
  for (let k = scores.length - 1; k >= 0; k--) {
    context.strokeStyle = getScoreColour(scores, k);
    context.beginPath();
    for (const [left, right, mean] of scores[k].computeBars(scale, 1.5)) {
      context.lineTo((left + right) / 2, top + height * (1 - mean));
    }
    context.stroke();
  }
}

function drawDecider(context, scale, lane, passages) {
  const { height } = context;
  fillRectangle(context, "#f7f7f7", 0, scale.width, 0, height);
  for (const { start_s, end_s } of passages) {
    fillRectangle(context, "#fcf0bd", scale.toX(start_s), Math.max(scale.toX(end_s), scale.toX(start_s) + 2), 0, height);
  }
  const [rateBars, transitionBars] = [lane.bits.computeBars(scale, 1), lane.transition_bits.computeBars(scale, 1)];
  lane.acelp.computeBars(scale, 1).forEach(([left, right, acelpFraction], n) => {
    const rateHeight = BIT_RATE_HEIGHT_PX * rateBars[n][2];
    const transitionHeight = transitionBars[n][2] && Math.max(BIT_RATE_HEIGHT_PX * transitionBars[n][2], 1);
    fillRectangle(context, mixModeColour(acelpFraction), left, right, 0, MODE_HEIGHT_PX);
    fillRectangle(context, mixModeColour(acelpFraction, 0.4), left, right, height - rateHeight, rateHeight);
    fillRectangle(context, "#1c1c1c", left, right, height - transitionHeight, transitionHeight);
  });
  drawScores(context, scale, lane.scores, MODE_HEIGHT_PX + 3, getScoresHeight(lane.scores) - 2);
}

function drawTimeAxis(context, scale) {
  const step_s = TICK_STEPS_S.find((candidate_s) => (candidate_s * scale.width) / scale.span > 60) ?? scale.span;
  const digits = Math.max(Math.ceil(-Math.log10(step_s)), 0);
  context.font = `11px ${getComputedStyle(document.body).fontFamily}`;
  fillRectangle(context, "#666", 0, scale.width, 0, 1);
  for (let n = Math.ceil(scale.start / step_s); n * step_s <= scale.start + scale.span; n++) {
    const x = Math.min(scale.toX(n * step_s), scale.width - 1);
    fillRectangle(context, "#666", x, x + 1, 0, 5);
    context.textAlign = x < 16 ? "left" : x > scale.width - 16 ? "right" : "center";
    context.fillText(formatTime(n * step_s, digits, scale.hasMinutes), x, 17);
  }
}
