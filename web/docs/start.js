// Shows the OpenAPI document in Swagger UI, in the colours that the system prefers.

/* global SwaggerUIBundle */

const dark = matchMedia("(prefers-color-scheme: dark)");
const setColours = () => document.documentElement.classList.toggle("dark-mode", dark.matches);
dark.addEventListener("change", setColours);
setColours();

// The document names its server relative to its own address, so that address must be whole.
const url = new URL("openapi.json", location.href).href;
SwaggerUIBundle({ url, dom_id: "#swagger-ui", deepLinking: true, validatorUrl: null });
