/** Each export adds one command to the program. */
export {};
