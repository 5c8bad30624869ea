// The second click of a double click lands on whatever the first has put under the pointer: the next
// row's button, Resume in place of Pause, or a dialog's Delete. So it is swallowed.

const doubleClickTime = 500;
const doubleClickReach = 8;

/** @type {MouseEvent | undefined} */
let latest;
/** @type {MouseEvent | undefined} The last click that made a change, or opened a dialog. */
let guarded;

/** Makes the click that is being handled count only once. */
export function guardClick() {
  guarded = latest;
}

document.addEventListener("click", (event) => {
  const repeats = guarded && event.timeStamp - guarded.timeStamp < doubleClickTime && Math.hypot(event.clientX - guarded.clientX, event.clientY - guarded.clientY) < doubleClickReach;
  if (repeats) {
    event.preventDefault();
    event.stopPropagation();
  } else {
    latest = event;
  }
}, { capture: true });
