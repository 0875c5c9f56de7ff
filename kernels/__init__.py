"""All compiled code. Arrays and numbers go in and out; nothing here imports the rest of fastneuron."""
