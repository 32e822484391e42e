// A double click acts on what its first click met. That click may have opened the details, which moves the axis
// and can even put the details under the pointer, so the second one is caught wherever it lands.

/** @type {(() => void) | undefined} */
let action;
let isSecondPress = false;

window.addEventListener("mousedown", (event) => {
  isSecondPress = event.detail === 2 && action !== undefined;
  if (isSecondPress) {
    event.preventDefault();
  } else {
    action = undefined;
  }
}, true);

window.addEventListener("click", (event) => {
  if (isSecondPress) {
    isSecondPress = false;
    event.stopPropagation();
    action?.();
  }
}, true);

/** @param {(() => void) | undefined} next What to do if the click that has just ended is followed by another. */
export function onSecondClick(next) {
  action = next;
}

export const isSecondClick = () => isSecondPress;
