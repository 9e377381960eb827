#!/usr/bin/env node
const { bundle, saveCodeCache } = require('../dist/load.cjs');

bundle().commandLine().main(process.argv.slice(2), saveCodeCache);
