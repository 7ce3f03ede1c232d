// The first set-up screen.
import { nothing } from "./vendor/lit-html.js";

export const setup = () => () => nothing;
