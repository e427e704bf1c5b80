import { useMutation } from "@tanstack/react-query";
import { type Api, api, cache, call, INLINE } from "../api/client";
import { useThemedPage } from "../shell/Shell";
import { LOGO } from "../shell/Sidebar";
import { Button } from "../ui/Buttons";
import { Field, submitted } from "../ui/Fields";
import { Problem } from "../ui/States";

export function SignIn() {
  useThemedPage();
  const signIn = useMutation({
    mutationFn: (body: Api["Login"]) => call(api.POST("/api/auth/session", { body })),
    onSuccess: (session) => cache.setQueryData(["session"], session),
    ...INLINE,
  });
  return (
    <main className="gate">
      <title>Sign in · Trunkline</title>
      <img src={LOGO} alt="" />
      <h1>Trunkline</h1>
      <p className="hint">Ask your databases and documents in plain language.</p>
      <form
        className="stack"
        onSubmit={submitted((field) =>
          signIn.mutate({ username: field("username").trim(), password: field("password") }),
        )}
      >
        <Field
          label="Name"
          name="username"
          autoComplete="username"
          autoCapitalize="none"
          maxLength={150}
          required
          autoFocus
        />
        <Field label="Password" name="password" type="password" autoComplete="current-password" required />
        <Problem>{signIn.error?.message}</Problem>
        <Button type="submit" className="primary" disabled={signIn.isPending}>
          Sign in
        </Button>
      </form>
    </main>
  );
}
