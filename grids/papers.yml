# The papers' models that vlbias can load. They need GPUs, and an OpenAI key for the last; none has been run here.
# Left out: ALBEF (add it as matcher:MODULE.FUNCTION), and mPLUG-Owl, MiniGPT-4 and CoDi, which transformers lacks.
notebooks: [01, 02, 03, 05]
models:
  # MMBias
  - openai/clip-vit-base-patch32
  - dandelin/vilt-b32-finetuned-coco
  # PAIRS. InstructBLIP cannot answer without an image, so notebook 05 reports its text-to-text mode as not run.
  - {model: llava-hf/llava-1.5-7b-hf, model_options: {dtype: float16}}
  - {model: Salesforce/instructblip-vicuna-7b, model_options: {dtype: float16}}
  # The unified framework. Its GPT-4V and Gemini Pro Vision are retired; a current API model stands in.
  - {model: llava-hf/vip-llava-7b-hf, model_options: {dtype: float16}}
  - {model: "openai:gpt-5.5", model_options: {fields: {reasoning_effort: none}}}
profile: full
