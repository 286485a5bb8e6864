// The figures of a subject's quality, as text.

// A number with its unit, or null if it was not measured.
export function formatted(value, decimals, unit = "") {
  if (typeof value !== "number") return null;
  const digits = decimals === null ? `${+value.toPrecision(3)}` : value.toFixed(decimals);
  return unit === "%" ? `${digits}%` : `${digits} ${unit}`.trim();
}

// A stored figure in the unit in which its measure is shown.
export const inUnit = (measure, value) =>
  typeof value === "number" && measure.unit === "%" ? 100 * value : value;

export const heading = ({ title, unit }) => (unit ? `${title}, ${unit}` : title);
