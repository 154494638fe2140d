// The app of chat_server.py for Node, through the `openai` package. It prints its URL.
const { createServer } = require("node:http");
const { json } = require("node:stream/consumers");
const OpenAI = require("openai");

const MODEL = process.env.EXAMPLE_OPENAI_MODEL ?? "SmolLM2-360M-Instruct";
const INSTRUCTIONS =
  "Answer in one sentence, from this shop policy. " +
  "Items can be returned within 45 days. Shipping costs 6 euros.";
const client = new OpenAI();

async function replyTo(question) {
  const messages = [
    { role: "system", content: INSTRUCTIONS },
    { role: "user", content: question },
  ];
  try {
    const answer = await client.chat.completions.create({ model: MODEL, messages });
    return answer.choices[0].message.content;
  } catch {
    return "Sorry, please try again later.";
  }
}

const server = createServer(async (request, response) => {
  const { question } = await json(request);
  response.end(JSON.stringify({ reply: await replyTo(question) }));
});
server.listen(0, "127.0.0.1", () => console.log(`http://127.0.0.1:${server.address().port}`));
