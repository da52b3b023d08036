import { action, usageError } from "../command.ts";
import { COMPLETION_SCRIPTS } from "../completion.ts";

export const completion = action({
  usage: "completion <shell>",
  summary: "Print the completion script for bash, zsh or fish",
  examples: [
    ["source <(bootkeel completion bash)", "Complete commands and flags in this shell"],
    ["bootkeel completion fish > ~/.config/fish/completions/bootkeel.fish", "The same in fish, for good"],
  ],
  async run(session, _options, [shell = ""]) {
    const write = COMPLETION_SCRIPTS.get(shell);
    if (!write) throw usageError(`there is no completion for ${JSON.stringify(shell)}`, "Use bash, zsh or fish.");
    const script = write(session.program);
    session.result({ shell, script }, () => script);
  },
});
