/* Linux maps code 64 KiB or more at a time, so a feature that a run never uses still costs memory
   if its functions lie among the rest. This only moves them together, by words in their names. */
SECTIONS {
  .text.optional : {
    *(.text.*rmcp* .text.*agent_mcp*)
    *(.text.*rustls* .text.*webpki* .text.*aws_lc* .text.*h2..* .text.*2h2*)
    *(.text.*regex_* .text.*aho_corasick* .text.*globset* .text.*grep_* .text.*6ignore*)
    *(.text.*agent_terminal*live* .text.*agent_terminal*markdown* .text.*pulldown_cmark*)
    *(.text.*agent_permissions*shell* .text.ts_*)
    *(.text.*checkpoint* .text.*similar*)
    *(.text.*encoding_rs* .text.*chardetng*)
    *(.text.*html5ever* .text.*agent_builtins*fetch*)
    *(.text.*saphyr* .text.*granit_parser* .text.*annotate_snippets*)
    *(.text.*command_hooks*)
    *(.text.*toml*)
    *(.text.*boon*)
    *(.text.*clap_complete* .text.*clap_mangen*)
    *(.text.*tracing_subscriber*)
    *(.text.*gimli* .text.*addr2line*)
  }
} INSERT AFTER .text;
