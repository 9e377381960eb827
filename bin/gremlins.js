#!/usr/bin/env node
const { bundle, saveCodeCache } = require('../dist/load.cjs');

bundle().main(process.argv.slice(2), saveCodeCache);
