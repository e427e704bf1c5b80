import { useState } from "react";
import { PageHeader } from "../shell/Shell";
import { Clients } from "./account/Clients";
import { Password } from "./account/Password";
import { Tokens } from "./account/Tokens";
import { Usage } from "./account/Usage";

export default function Account() {
  const [secret, setSecret] = useState("");
  const sections = {
    Tokens: <Tokens secret={secret} onSecret={setSecret} />,
    "Connect a client": <Clients secret={secret} />,
    Usage: <Usage />,
    Password: <Password />,
  };
  return (
    <>
      <PageHeader title="Your account" />
      <div className="scroller">
        <div className="column sections">
          {Object.entries(sections).map(([name, content]) => (
            <section key={name} className="stack" aria-label={name}>
              <h2>{name}</h2>
              {content}
            </section>
          ))}
        </div>
      </div>
    </>
  );
}
