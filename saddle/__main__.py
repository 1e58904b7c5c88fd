from saddle.cli import main

raise SystemExit(main())
