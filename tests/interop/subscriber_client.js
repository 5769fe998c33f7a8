// Subscribes once, leaves all recovery to node-opcua, and prints each notification as a JSON line.
// Usage: node watching_client.js URL USER PASSWORD PKI_DIRECTORY TOKEN_LIFETIME_MS
const ua = require("node-opcua");

const [url, userName, password, rootFolder, tokenMs] = process.argv.slice(2);
const report = (...fields) => console.log(JSON.stringify(fields));

async function main() {
  const clientCertificateManager = new ua.OPCUACertificateManager({
    rootFolder, automaticallyAcceptUnknownCertificate: true,
  });
  await clientCertificateManager.initialize();
  const client = ua.OPCUAClient.create({
    applicationName: "scada",
    clientCertificateManager,
    securityMode: ua.MessageSecurityMode.SignAndEncrypt,
    securityPolicy: ua.SecurityPolicy.Basic256Sha256,
    defaultSecureTokenLifetime: Number(tokenMs),
  });
  for (const name of ["connection_lost", "security_token_renewed"]) {
    client.on(name, () => report(name));
  }
  await client.connect(url);
  const session = await client.createSession({ type: ua.UserTokenType.UserName, userName, password });
  session.on("session_restored", () => report("restored"));
  const subscription = await session.createSubscription2({
    requestedPublishingInterval: 50, requestedMaxKeepAliveCount: 1000, requestedLifetimeCount: 6000,
    publishingEnabled: true,
  });
  const monitorAttribute = (nodeId, attributeId, filter) => ua.ClientMonitoredItem.create(
    subscription, { nodeId, attributeId }, { samplingInterval: 0, queueSize: 10, filter },
    ua.TimestampsToReturn.Both);
  monitorAttribute("i=2253", ua.AttributeIds.EventNotifier, ua.constructEventFilter(["ConditionName", "ActiveState.Id"]))
    .on("changed", ([name, active]) => report(name.value, active.value));
  monitorAttribute("ns=2;s=tanks.Signals.level2", ua.AttributeIds.Value)
    .on("changed", ({ value, statusCode }) =>
      report("level", statusCode.isBad() ? statusCode.name : Math.round(value.value)));
}

main().catch((error) => {
  report("error", error.message);
  process.exit(1);
});
