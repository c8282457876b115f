// A frame's values: unpacking, reading and colouring them.
"use strict";
globalThis.Kostal = {};

(() => {
  const bytesOf = text => {
    const characters = atob(text),
      bytes = new Uint8Array(characters.length);
    for (let i = 0; i < bytes.length; i++) bytes[i] = characters.charCodeAt(i);
    return bytes;
  };

  Kostal.unpack = async ({ codes: text, title, times, ...shared }) => {
    const inflated = new Blob([bytesOf(text)]).stream().pipeThrough(new DecompressionStream("deflate"));
    const bytes = new Uint8Array(await new Response(inflated).arrayBuffer());
    const codes = new Uint16Array(bytes.length / 2),
      size = shared.width * shared.height;
    for (let i = 0, code = 0; i < codes.length; i++) {
      codes[i] = code = (code + bytes[i] + (bytes[codes.length + i] << 8)) & 0xffff;
    }
    const frames = times.map((_, i) => ({ ...shared, codes: codes.subarray(i * size, (i + 1) * size) }));
    return { title, times, frameAt: index => frames[index] };
  };

  // Of the pixel nearest to (x, y); NaN where there is none.
  Kostal.valueAt = (frame, x, y) => {
    const column = Math.round(x),
      row = Math.round(y);
    if (column < 0 || row < 0 || column >= frame.width || row >= frame.height) return NaN;
    const code = frame.codes[row * frame.width + column];
    return code ? frame.offset + frame.slope * (code - 1) : NaN;
  };

  // The mean and the standard deviation of the pixels whose centres lie in a disc.
  Kostal.discValues = (frame, [x, y], radius) => {
    const values = [];
    for (let row = Math.max(0, Math.ceil(y - radius)); row <= Math.min(frame.height, y + radius); row++) {
      for (let column = Math.max(0, Math.ceil(x - radius)); column <= Math.min(frame.width, x + radius); column++) {
        const value = Kostal.valueAt(frame, column, row);
        if (Math.hypot(column - x, row - y) <= radius && !Number.isNaN(value)) values.push(value);
      }
    }
    const average = numbers => numbers.reduce((sum, number) => sum + number, 0) / numbers.length;
    const mean = average(values);
    return { mean, deviation: Math.sqrt(average(values.map(value => (value - mean) ** 2))) };
  };

  // 256 pixels, as ImageData holds them.
  const palettes = new Map();
  Kostal.palette = colours => {
    if (!palettes.has(colours)) {
      const table = colours && bytesOf(colours),
        rgba = new Uint8Array(1024).fill(255);
      for (let i = 0; i < 256; i++) rgba.set(table ? table.subarray(3 * i, 3 * i + 3) : [i, i, i], 4 * i);
      palettes.set(colours, new Uint32Array(rgba.buffer));
    }
    return palettes.get(colours);
  };

  Kostal.colour = (frame, [centre, width], imageData) => {
    const { codes } = frame,
      pixels = new Uint32Array(imageData.data.buffer);
    const palette = Kostal.palette(frame.colours),
      black = Kostal.palette(null)[0];
    const gain = (255 * frame.slope) / width,
      base = 255 * ((frame.offset - frame.slope - centre) / width + 0.5) + 0.5;
    for (let i = 0; i < codes.length; i++) {
      const level = base + gain * codes[i];
      pixels[i] = codes[i] ? palette[level <= 0 ? 0 : level >= 255 ? 255 : level | 0] : black;
    }
  };

  // Whole numbers from 100 on, and three digits below. What is less than the frame's own step is 0.
  Kostal.number = (value, step = 0) => {
    if (Number.isNaN(value)) return "–";
    if (Math.abs(value) < step / 2) return "0";
    return String(Math.abs(value) >= 100 ? Math.round(value) : Number(value.toPrecision(3)));
  };

  Kostal.element = (tag, className, parent, text = "") => {
    const element = Object.assign(document.createElement(tag), { className, textContent: text });
    parent?.append(element);
    return element;
  };

  // A change to the page costs a layout, even if the text stays the same.
  Kostal.setText = (element, text) => {
    if (element.textContent !== text) element.textContent = text;
  };
})();
