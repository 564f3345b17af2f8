// Pepr logs each binding as a capability loads.
process.env.LOG_LEVEL = "warn";
