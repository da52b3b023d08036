const URL_WITH_PASSWORD = /\/\/[^\s/@]*:[^\s/@]*@/;
const SECRET_NAME = /(pass(word|wd)?|secret|token|key|credentials?)$/i;

/** Whether a flag's or a variable's value should stay out of a file that is committed. */
export function looksSecret(name: string, value: string): boolean {
  const isHarmless = /^(true|false|\d{1,6}[a-z]{0,2}|\/[\w./,:*-]*|)$/.test(value);
  return URL_WITH_PASSWORD.test(value) || (SECRET_NAME.test(name) && !isHarmless);
}
