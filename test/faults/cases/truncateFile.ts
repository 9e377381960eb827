export { default } from './corruptFile.ts';
